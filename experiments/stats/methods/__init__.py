"""The methods. Each module here defines `METHOD`, and its file name is the method's name."""

from importlib import import_module
from pkgutil import iter_modules

from .common.method import Method

__all__ = ["METHODS", "Method"]

_found: dict[str, Method] = {
    module.name: import_module(f"{__name__}.{module.name}").METHOD
    for module in iter_modules(__path__)
    if not module.ispkg
}
METHODS = dict(sorted(_found.items(), key=lambda item: item[1].position))
