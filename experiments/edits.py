"""What every edit shares, whatever it changes. Values are plain JSON."""

from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models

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
