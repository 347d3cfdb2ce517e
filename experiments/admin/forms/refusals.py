"""Showing on a form why a service would not do what it asked."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from django import forms
from django.core.exceptions import ValidationError

from experiments.design.definitions import InvalidPlan
from experiments.errors import Refused, Stale

from .editing import EditingForm


@contextmanager
def errors_shown_on(
    form: forms.BaseForm, renamed: Mapping[str, str] | None = None
) -> Iterator[None]:
    """Complaints go beside their fields. `renamed` gives the form's name for a field."""
    try:
        yield
    except ValidationError as error:
        _add_errors(form, error, renamed or {})
    except Refused as error:
        if isinstance(error, Stale) and isinstance(form, EditingForm):
            form.show_clash(error)
        else:
            form.add_error(None, str(error))


def _add_errors(form: forms.BaseForm, error: ValidationError, renamed: Mapping[str, str]) -> None:
    if isinstance(error, InvalidPlan) and error.setting.field in form.fields:
        error = ValidationError({error.setting.field: f"This {error.setting.on_a_page}"})
    by_name = error.message_dict if hasattr(error, "error_dict") else {"": error.messages}
    for name, messages in by_name.items():
        name = renamed.get(name, name)
        for message in messages:
            form.add_error(name if name in form.fields else None, message)
