"""Form fields that turn what people type into a definition's values.

Each compares what came back with what it showed, so a field that nobody touched never counts as
changed, whatever showing it did to line ends or decimals.
"""

import csv
import json
import re
from collections.abc import Iterable
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator, slug_re
from django.utils.text import slugify

from experiments.models.fields import validate_payload
from experiments.wording import plural
from manyarm_rules import OPERATORS

from .widgets import NumberInput, Textarea, TextInput

MEANT_AS_JSON = re.compile(r'\{|\[\s*["\d\[{]')


class Text(forms.CharField):
    """Optional unless it says otherwise. With `rows`, it takes several lines."""

    def __init__(
        self, label: str, help_text: str = "", *, rows: int = 0, hint: str = "", **options: Any
    ) -> None:
        attrs = {"placeholder": hint, "autocomplete": "off"} | options.pop("attrs", {})
        widget = Textarea(attrs | {"rows": rows}) if rows else TextInput(attrs)
        options.setdefault("required", False)
        super().__init__(label=label, help_text=help_text, widget=widget, **options)

    def to_python(self, value: Any) -> Any:
        return _typed(value)

    def has_changed(self, initial: Any, data: Any) -> bool:
        return not self.disabled and _typed(initial) != _typed(data)


class Key(Text):
    default_validators = [
        RegexValidator(slug_re, "Use only the letters a to z, digits, - and _, with no spaces.")
    ]


class Items(Text):
    """Separated by commas or line ends. An item that holds a comma goes in double quotes.

    With `counts`, a noun, the page says how many there are.
    """

    def __init__(self, *texts: str, counts: str = "", **options: Any) -> None:
        super().__init__(*texts, **options)
        self.counts = counts

    def get_bound_field(self, form: forms.BaseForm, field_name: str) -> forms.BoundField:
        return CountedItems(form, self, field_name)

    def prepare_value(self, value: Any) -> Any:
        joint = "\n" if isinstance(self.widget, Textarea) else ", "
        return joint.join(map(_quoted, value)) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        lines = _typed(self.prepare_value(value)).split("\n")
        try:
            rows = list(csv.reader(lines, skipinitialspace=True))
        except csv.Error:
            raise ValidationError("One of these is far too long.") from None
        parts = [part.strip() for row in rows for part in row]
        if len(rows) < len(lines):
            raise ValidationError('A double quote (") is opened here, and not closed on its line.')
        return list(dict.fromkeys(filter(None, parts)))

    def has_changed(self, initial: Any, data: Any) -> bool:
        return super().has_changed(self.prepare_value(initial), data)


class CountedItems(forms.BoundField):
    field: Items

    def count(self) -> str:
        if not self.field.counts or self.errors or not self.value():
            return ""
        return plural(len(self.field.to_python(self.value())), self.field.counts)


class Number(forms.FloatField):
    def __init__(
        self, label: str, help_text: str = "", *, unit: str = "", hint: str = "", **options: Any
    ) -> None:
        widget = NumberInput({"placeholder": hint})
        super().__init__(label=label, help_text=help_text, widget=widget, **options)
        self.unit = unit

    def has_changed(self, initial: Any, data: Any) -> bool:
        return super().has_changed(None if initial is None else float(f"{initial:.12g}"), data)


class Conditions(forms.JSONField):
    """Filled in by the page's condition builder, so that nobody writes the JSON."""

    operators = json.dumps(OPERATORS)

    def __init__(self, label: str, help_text: str = "", *, subject: str = "Attribute") -> None:
        super().__init__(label=label, help_text=help_text, required=False, widget=forms.HiddenInput)
        self.subject = subject

    def has_changed(self, initial: Any, data: Any) -> bool:
        return not self.disabled and super().has_changed(initial, data)


def clean_conditions(form: forms.Form, field: str) -> Any:
    conditions = form.cleaned_data[field]
    if field in form.changed_data and (name := _lacks_value(conditions)):
        raise ValidationError(f"Give the condition on {name} a value, or remove it.")
    return conditions


def ignore_hidden(form: forms.Form, names: Iterable[str]) -> None:
    """For `clean`: a wrong value in a field that other answers have hidden is left as it was."""
    for name in names:
        if form.errors.pop(name, None):
            form.cleaned_data[name] = form.initial.get(name)


def fix(field: forms.Field, reason: str = "") -> None:
    """Show a field that can no longer change, with the reason beneath it."""
    field.disabled = True
    field.fixed_because = reason  # type: ignore[attr-defined]


def read_payload(text: str) -> Any:
    """JSON if it is JSON, and plain text unless it looks like JSON with a mistake."""
    try:
        payload = json.loads(text, parse_constant=str) if text else None
    except RecursionError:
        raise ValidationError("This payload is nested too deeply.") from None
    except ValueError as error:
        if MEANT_AS_JSON.match(text):
            raise ValidationError(
                f"This looks like JSON with a mistake: {error}. "
                "Mend it, or put it in double quotes to send it as text."
            ) from None
        payload = text
    if type(payload) in (int, float) and (number := json.dumps(payload)) != text:
        raise ValidationError(
            f'As a number this would be sent as {number}. Type {number} for that, or "{text}" '
            "in double quotes to send it as text."
        )
    validate_payload(payload)
    return payload


def show_payload(payload: Any) -> str:
    """Text that `read_payload` reads back as this payload."""
    try:
        if payload is None or (
            payload and read_payload(_typed(payload)) == payload == str(payload)
        ):
            return payload or ""
    except ValidationError:
        pass
    return json.dumps(payload, ensure_ascii=False, indent=2)


def from_percent(value: float) -> float:
    """Without the stray last digit that makes 0.7 / 100 differ from 0.007."""
    return float(f"{value / 100:.14g}")


def free_key(name: str, fallback: str, taken: Iterable[str]) -> str:
    """A key made from a name, with a number if that one is taken."""
    stem, used = slugify(name)[:90].strip("-") or fallback, set(taken)
    keys = (stem, *(f"{stem}-{number}" for number in range(2, len(used) + 2)))
    return next(key for key in keys if key not in used)


def _lacks_value(node: Any) -> str | None:
    """A comparison with empty text is valid, but left by mistake it would pass none, or all."""
    if isinstance(node, list):
        return next(filter(None, map(_lacks_value, node)), None)
    if not isinstance(node, dict):
        return None
    if node.get("operator") in ("equals", "not_equals") and node.get("value") == "":
        return node.get("attribute")
    return _lacks_value(node.get("conditions"))


def _quoted(item: str) -> str:
    needs_quotes = "," in item or item.startswith('"')
    return '"' + item.replace('"', '""') + '"' if needs_quotes else item


def _typed(value: Any) -> str:
    return "" if value is None else re.sub(r"\r\n?", "\n", str(value)).strip()
