"""One module for each kind of channel, found by its file name.

A module has a `LABEL` and `send(channel, content, delivery)`, which raises TryAgain or GiveUp.
"""

import pkgutil
from importlib import import_module
from types import ModuleType


def kinds() -> dict[str, ModuleType]:
    return {
        module.name: import_module(f"{__name__}.{module.name}")
        for module in pkgutil.iter_modules(__path__)
    }
