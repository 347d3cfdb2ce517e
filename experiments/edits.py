"""What every edit shares, whatever it changes. Values are plain JSON."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models

from experiments.errors import Stale
from experiments.models.fields import validate_json


def differs(one: Any, other: Any) -> bool:
    """Compares JSON values. Python alone holds true equal to 1, and false to 0."""
    if one != other:
        return True
    if isinstance(one, dict):
        return any(differs(one[key], other[key]) for key in one)
    if isinstance(one, list):
        return any(map(differs, one, other))
    return isinstance(one, bool) != isinstance(other, bool)


def changes_between(
    stored: Mapping[str, Any], wanted: Mapping[str, Any], seen: Mapping[str, Any] | None
) -> dict[str, Any]:
    """The wanted values that are to be written. Call it with the row locked.

    `seen` is what the editor started from. With it, two people's edits to different fields
    both stand, and different edits to one field raise Stale.
    """
    changes = {name: new for name, new in wanted.items() if differs(new, stored[name])}
    if seen is not None:
        changes = {name: new for name, new in changes.items() if differs(new, seen[name])}
        refuse_clashes(changes, stored, seen)
    return changes


def refuse_clashes(
    written: Iterable[str], stored: Mapping[str, Any], seen: Mapping[str, Any]
) -> None:
    if theirs := {name: stored[name] for name in written if differs(stored[name], seen[name])}:
        names = ", ".join(theirs).replace("_", " ")
        raise Stale(f"Someone else changed {names} while you were editing.", theirs)


def check_version(row: Any, version: int | None) -> None:
    """An API caller says what it saw by a number, so that any edit since is a clash."""
    if version is not None and version != row.version:
        raise Stale(f"Someone edited this {row._meta.verbose_name}, now at version {row.version}.")


def check_storable(values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        try:
            validate_json(value)
        except ValidationError as error:
            raise ValidationError({name: error}) from None


def find_named(model: type[models.Model], field: str, **lookup: str) -> Any:
    found = model._default_manager.filter(**lookup).first()
    if found is None:
        (wanted,) = lookup.values()
        raise ValidationError({field: f"There is no {model._meta.verbose_name} {wanted!r}."})
    return found
