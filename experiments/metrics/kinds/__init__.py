"""The kinds of metric. Each module here defines `KIND`, and its file name is the kind's name.

They need no Django, since `manyarm analyze` reads them too.
"""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from ._details import Details, OwnFigure
from ._kind import Kind

__all__ = [
    "DEFAULT_KIND",
    "KINDS",
    "Details",
    "Kind",
    "OwnFigure",
    "before_event",
    "event_kinds",
    "has_total",
    "is_rate",
    "is_ratio",
    "kind_of",
]

_found: dict[str, Kind] = {
    module.name: import_module(f"{__name__}.{module.name}").KIND
    for module in iter_modules(__path__)
    if not module.name.startswith("_")
}
KINDS = dict(sorted(_found.items(), key=lambda item: item[1].position))
DEFAULT_KIND = next(iter(KINDS))


def event_kinds() -> dict[str, Kind]:
    """Those that need only an event. They can be parts, and be made on an experiment's form."""
    return {name: kind for name, kind in KINDS.items() if kind.is_simple}


def kind_of(metric: Any) -> Kind:
    """Of a metric, or of what stands for one in stored results, which hold only its name."""
    kind = KINDS[metric.kind]
    subtracts = bool(getattr(metric, "subtract_event", ""))
    return kind.net if kind.net and subtracts else kind


def is_rate(metric: Any) -> bool:
    return bool(metric) and kind_of(metric).is_rate


def is_ratio(metric: Any) -> bool:
    return bool(metric) and kind_of(metric).is_ratio


def has_total(metric: Any) -> bool:
    return not metric or kind_of(metric).has_total


def before_event(metric: Any) -> str:
    kind = kind_of(metric)
    return kind.describe(metric) if kind.describe else kind.before_event
