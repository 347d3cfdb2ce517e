"""Widgets that write their own tag. Django renders two templates for each input and each option,
which is most of the time of a form with fifty arms or hundreds of metrics."""

from typing import Any

from django import forms
from django.forms.utils import flatatt
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString


class TextInput(forms.TextInput):
    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        own = {"type": self.input_type, "name": name, "value": self.format_value(value)}
        return format_html("<input{}>", flatatt(self.build_attrs(self.attrs | own, attrs)))


class NumberInput(TextInput, forms.NumberInput):
    input_type = "number"

    def format_value(self, value: Any) -> str | None:
        return f"{value:.12g}" if isinstance(value, float) else super().format_value(value)


class Textarea(forms.Textarea):
    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        given = flatatt(self.build_attrs(self.attrs | {"name": name}, attrs))
        return format_html("<textarea{}>\n{}</textarea>", given, self.format_value(value) or "")


class Select(forms.Select):
    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        chosen = self.format_value(value)
        options = format_html_join(
            "",
            '<option value="{}"{}>{}</option>',
            ((key, " selected" * (key in chosen), label) for key, label in self.choices),
        )
        given = flatatt(self.build_attrs(self.attrs | {"name": name}, attrs))
        return format_html("<select{}>{}</select>", given, options)


class Checkboxes(forms.CheckboxSelectMultiple):
    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        chosen, disabled = self.format_value(value), " disabled" * ("disabled" in attrs)
        boxes = format_html_join(
            "",
            '<label><input type="checkbox" name="{}" value="{}"{}{}>{}</label>',
            (
                (name, key, " checked" * (key in chosen), disabled, text)
                for key, text in self.choices
            ),
        )
        return format_html("<div>{}</div>", boxes)
