"""Forms made from the same options that the commands take."""

import re
from dataclasses import Field, fields
from typing import Any

from django import forms

from experiments.transfer.reading.options import Layout, Options, Question, Reading

LABELS = {
    "metric": "Outcome",
    "unit": "Unit id",
    "count": "Number of units",
    "sd": "Standard deviation",
    "no_date": "Pool all days",
    "no_cap": "Keep outliers",
    "no_id": "Ignore ids",
    "id": "Observation id",
    "blank": "Empty outcomes",
    "where": "Only rows where",
    "split": "Planned split",
    "decimal": "Decimal mark",
    "timezone": "Time zone",
    "keep": "Columns to keep",
}
_NO_DEFAULT = ("arm", "metric", "unit", "count", "sd")
_NAMES = {each.name for options in (Question, Layout, Reading) for each in fields(options)}


def _label(name: str) -> str:
    return LABELS.get(name, name.replace("_", " ").capitalize())


def in_page_words(message: str) -> str:
    """A message's options, such as --date-order, become the labels of their fields."""

    def label(match: re.Match[str]) -> str:
        name = (match[1] or "").replace("-", "_")
        return f"“{_label(name)}”" if name in _NAMES else match[0]

    return re.sub(r"“[^”]*”|--([a-z-]+)", label, message)


class OptionsForm(forms.Form):
    def __init__(self, options: type[Options], data: Any, columns: list[str] | None = None) -> None:
        super().__init__(data)
        self.options = options
        self.fields = {each.name: _field(each, columns or []) for each in fields(options)}

    def read(self) -> Any:
        """The options, or None if a field has an error. Raises FileError."""
        return self.options.pick(self.cleaned_data) if self.is_valid() else None

    def only(self, *names: str) -> list[forms.BoundField]:
        return [self[name] for name in names]


def _field(option: Field, columns: list[str]) -> forms.Field:
    about = option.metadata
    common = {
        "label": _label(option.name),
        "help_text": about["help"],
        "required": about.get("required", False),
    }
    if about.get("column") or "choices" in about:
        choices = [(name, name) for name in about.get("choices", columns) if name]
        empty = "—" if option in fields(Question) and option.name in _NO_DEFAULT else "Automatic"
        return forms.ChoiceField(choices=[("", empty), *choices], **common)
    kinds: dict[type, type[forms.Field]] = {
        bool: forms.BooleanField,
        int: forms.IntegerField,
        float: forms.FloatField,
        str: forms.CharField,
    }
    field = kinds[about.get("type", str)](**common)
    if option.default:
        field.widget.attrs["placeholder"] = option.default
    return field
