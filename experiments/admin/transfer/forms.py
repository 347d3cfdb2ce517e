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
    "zeros": "Rows with no value or 0",
    "no_experiment": "Ignore experiments",
    "correct": "Correct earlier rows",
    "add": "Add to earlier rows",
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


def mark_field(option: str | None, message: str, *shown: forms.Form) -> None:
    """Puts a file's question or fault beside the field of the option that it is about."""
    for form in shown:
        if option and option in form.fields:
            form.errors[option] = form.error_class([in_page_words(message)])


class LinesInput(forms.Textarea):
    """An option that can be repeated: a line for each, or the name again in an address."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        return "\n".join(data.getlist(name)) if hasattr(data, "getlist") else data.get(name)


class LinesField(forms.CharField):
    widget = LinesInput(attrs={"rows": 2})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list | tuple) else value

    def clean(self, value: Any) -> list[str]:
        lines = super().clean(self.prepare_value(value)).splitlines()
        return [line.strip() for line in lines if line.strip()]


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
    if about.get("action") == "append":
        common["help_text"] += " Write one on each line."
        return LinesField(**common)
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
