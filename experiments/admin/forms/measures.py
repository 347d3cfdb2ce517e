"""Fields for how a metric measures."""

import json
from typing import Any

from django import forms

from experiments.metrics.kinds import KINDS, Kind
from experiments.wording import amount_of_time

from .fields import Number, from_percent


class Measure(forms.ChoiceField):
    """The page moves an untouched window to the usual one of the kind that is chosen."""

    def __init__(self, **options: Any) -> None:
        super().__init__(label="Measure", **options)
        hours = {"": Kind.window_hours} | {name: kind.window_hours for name, kind in KINDS.items()}
        windows = {name: amount_of_time(one, "hour") for name, one in hours.items()}
        self.widget.attrs["data-windows"] = json.dumps(windows)


class Percent(Number):
    """A share from 0 to 1, typed as a percentile."""

    def __init__(self, *texts: str, **options: Any) -> None:
        super().__init__(*texts, required=False, unit="%", **options)

    def prepare_value(self, value: Any) -> Any:
        return f"{100 * value:.10g}" if isinstance(value, float) else value

    def to_python(self, value: Any) -> Any:
        if isinstance(value, float):  # a field that is fixed gives its stored value
            return value
        typed = super().to_python(value)
        if typed is not None and not 1 <= typed <= 99.9:
            raise forms.ValidationError("Type a percentile from 1 to 99.9, such as 95 for p95.")
        return None if typed is None else from_percent(typed)
