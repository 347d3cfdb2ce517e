"""The admin: parse, call a service, format. Importing a module registers its pages."""

from . import accounts, experiments, files, reports, setup  # noqa: F401
