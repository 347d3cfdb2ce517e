"""Reading users' files, with no Django.

`errors` and `options` are light. The other modules load Polars, so a web process
imports them only when it has a file to read.
"""
