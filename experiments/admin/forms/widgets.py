"""Widgets that write their own tag, as pages must take under 200 ms.

Django renders two templates for each input and each option. With 50 arms and 200 metrics, that
makes the settings page nearly four times as slow. Its `format_html` and `flatatt` would be most of
what is left, so `_tag` escapes with the standard library.
"""

from collections.abc import Mapping
from html import escape
from typing import Any

from django import forms
from django.utils.safestring import SafeString


class TextInput(forms.TextInput):
    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        own = {"type": self.input_type, "name": name, "value": self.format_value(value)}
        return SafeString(_tag("input", self.build_attrs(self.attrs | own, attrs)))


class NumberInput(TextInput, forms.NumberInput):
    input_type = "number"

    def format_value(self, value: Any) -> str | None:
        return f"{value:.12g}" if isinstance(value, float) else super().format_value(value)


class Textarea(forms.Textarea):
    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        given = self.build_attrs(self.attrs | {"name": name}, attrs)
        text = f"\n{self.format_value(value) or ''}"  # a browser drops the first line end
        return SafeString(f"{_tag('textarea', given, text)}</textarea>")


class Select(forms.Select):
    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        chosen = self.format_value(value)
        options = "".join(
            f"{_tag('option', {'value': key, 'selected': key in chosen}, label)}</option>"
            for key, label in self.choices
        )
        given = self.build_attrs(self.attrs | {"name": name}, attrs)
        return SafeString(f"{_tag('select', given)}{options}</select>")


class Checkboxes(forms.CheckboxSelectMultiple):
    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        chosen = self.format_value(value)
        box = {"type": "checkbox", "name": name, "disabled": "disabled" in attrs}
        boxes = "".join(
            f"<label>{_tag('input', box | {'value': key, 'checked': key in chosen}, text)}</label>"
            for key, text in self.choices
        )
        return SafeString(f"<div>{boxes}</div>")


def _tag(name: str, attributes: Mapping[str, Any], text: Any = "") -> str:
    """An opening tag and the text after it, both escaped."""
    given = "".join(
        f" {key}" if value is True else f' {key}="{escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    return f"<{name}{given}>{escape(str(text))}"
