"""Pages: parse, call the product, format. `routes` lists them all."""

from . import routes  # noqa: F401 (registers the pages)
