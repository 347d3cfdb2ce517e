"""The methods. Each module here defines `METHOD`, and its file name is the method's name."""

from importlib import import_module
from pkgutil import iter_modules

from .common.method import Method

__all__ = ["ALL_METHODS", "METHODS", "Method"]

_found: dict[str, Method] = {
    module.name: import_module(f"{__name__}.{module.name}").METHOD
    for module in iter_modules(__path__)
    if not module.ispkg
}
ALL_METHODS = dict(sorted(_found.items(), key=lambda item: item[1].position))
# Those that end in a verdict, and so can be compared with each other.
METHODS = {name: method for name, method in ALL_METHODS.items() if method.ends}
