"""Showing on a form why a service would not do what it asked."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from django import forms
from django.core.exceptions import ValidationError

from experiments.errors import Refused


@contextmanager
def errors_shown_on(form: forms.BaseForm) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        add_errors(form, error)
    except Refused as error:
        form.add_error(None, str(error))


def add_errors(
    form: forms.BaseForm, error: ValidationError, renamed: Mapping[str, str] | None = None
) -> None:
    """Show a service's complaints beside the fields that they are about."""
    by_name = error.message_dict if hasattr(error, "error_dict") else {"": error.messages}
    for name, messages in by_name.items():
        name = (renamed or {}).get(name, name)
        for message in messages:
            form.add_error(name if name in form.fields else None, message)
