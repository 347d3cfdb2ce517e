"""Showing on a form why a service would not do what it asked."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from django import forms
from django.core.exceptions import ValidationError

from experiments.design.definitions import InvalidItem, InvalidPlan
from experiments.errors import Refused, Stale

from .editing import EditingForm


@contextmanager
def errors_shown_on(
    form: forms.BaseForm,
    renamed: Mapping[str, str] | None = None,
    locate: Callable[[InvalidItem], tuple[forms.BaseForm, str]] | None = None,
) -> Iterator[None]:
    """Complaints go beside their fields. `renamed` gives the form's name for a field.

    `locate` gives the row and field that show a list's item. Without it, the form is that item.
    """
    try:
        yield
    except InvalidItem as error:
        row, name = locate(error) if locate else (form, error.field)
        if row.is_bound and name in row.fields:
            row.add_error(name, error.complaint)
        else:
            _add_errors(form, error, renamed or {})
    except ValidationError as error:
        _add_errors(form, error, renamed or {})
    except Refused as error:
        if isinstance(error, Stale) and isinstance(form, EditingForm):
            form.show_clash(error)
        else:
            form.add_error(None, str(error))


def _add_errors(form: forms.BaseForm, error: ValidationError, renamed: Mapping[str, str]) -> None:
    if isinstance(error, InvalidPlan):
        setting = error.setting
        if renamed.get(setting.field, setting.field) in form.fields:
            error = ValidationError({setting.field: f"This {setting.on_a_page}"})
    by_name = error.message_dict if hasattr(error, "error_dict") else {"": error.messages}
    for name, messages in by_name.items():
        name = renamed.get(name, name)
        for message in messages:
            form.add_error(name if name in form.fields else None, message)
