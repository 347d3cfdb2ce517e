"""Pages: parse, call the product, format. Importing a module registers its pages."""

from . import experiments, metrics, reports, transfer
from .access import keys, people
from .design import groups, tags

__all__ = ["experiments", "groups", "keys", "metrics", "people", "reports", "tags", "transfer"]
