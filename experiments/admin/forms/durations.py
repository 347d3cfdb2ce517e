"""A length of time, typed as "6 hours" or "90 min", and stored as a number of one unit."""

import math
import re
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from experiments.durations import MINUTES
from experiments.wording import amount_of_time

from .widgets import TextInput

SPELLINGS = {"min": "minute", "h": "hour", "hr": "hour", "d": "day", "w": "week"}
AMOUNT_AND_UNIT = re.compile(r"(.*?)\s*([a-z]*)")


class Duration(forms.FloatField):
    """A bare number is of the unit that is `stored`."""

    def __init__(self, label: str, help_text: str = "", *, stored: str, **options: Any) -> None:
        super().__init__(label=label, help_text=help_text, widget=TextInput, **options)
        self.stored = stored

    def prepare_value(self, value: Any) -> Any:
        return amount_of_time(value, self.stored) if isinstance(value, int | float) else value

    def to_python(self, value: Any) -> Any:
        if not isinstance(value, str) or not value.strip():
            return value if isinstance(value, int | float) else None
        typed = AMOUNT_AND_UNIT.fullmatch(value.strip().lower()[:100])
        amount, word = typed.groups() if typed else ("", "")
        unit = word.removesuffix("s") if word not in ("", "s") else word or self.stored
        unit = SPELLINGS.get(unit, unit)
        try:
            if unit == self.stored:  # scaling there and back could change its last digit
                return float(amount)
            return float(amount) * MINUTES[unit] / MINUTES[self.stored]
        except (KeyError, ValueError):
            raise ValidationError("Type a time such as 14 days, 6 hours or 30 minutes.") from None

    def has_changed(self, initial: Any, data: Any) -> bool:
        try:
            typed = self.to_python(data)
        except ValidationError:
            return not self.disabled
        if typed is None or initial is None:
            return not self.disabled and typed != initial
        return not self.disabled and not math.isclose(typed, initial, rel_tol=1e-11)
