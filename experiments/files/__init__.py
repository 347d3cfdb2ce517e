"""Reading and writing users' files, with no Django.

`errors`, `options` and `writing` are light. The other modules load Polars, so a web process
imports them only when it has a file to read.
"""
