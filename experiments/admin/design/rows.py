"""The lists in an experiment's form that grow and shrink: its arms and its guardrails."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

from django import forms
from django.core.exceptions import ValidationError
from django.http import QueryDict

from experiments.admin.forms.fields import (
    Items,
    Number,
    Text,
    from_percent,
    read_payload,
    show_payload,
)
from experiments.admin.forms.widgets import Select
from experiments.metrics.kinds import is_rate
from experiments.models import Metric
from experiments.models.fields import validate_positive


class Row(forms.Form):
    """`seen` is the item as it stood when the page was opened, or empty for a new row."""

    removable = True

    def __init__(self, data: QueryDict | None, prefix: str, seen: Mapping[str, Any]) -> None:
        super().__init__(data, prefix=prefix, initial=dict(seen), use_required_attribute=False)
        self.seen = seen

    def value(self, name: str) -> Any:
        untouched = self.seen and (not self.is_bound or name not in self.changed_data)
        return self.seen[name] if untouched else self.cleaned_data[name]

    def fix(self, *names: str) -> None:
        self.removable = False
        for name in names:
            self.fields[name].disabled = True


class ArmRow(Row):
    name = Text("Name", max_length=200, hint="Such as Green button")
    key = Text("Key in code", max_length=100)
    payload = Text(
        "Payload", "Plain text or JSON, handed to your application with the arm.", rows=2
    )
    testers = Items(
        "Testers",
        "Unit ids, separated by lines or commas, that always get this arm uncounted.",
        counts="tester",
        rows=2,
    )
    share = Number(
        "Share",
        "Its part of a fixed split: 2 gets twice the traffic of 1.",
        required=False,
        validators=[validate_positive],
        hint="1",
    )

    def __init__(self, data: QueryDict | None, prefix: str, seen: Mapping[str, Any]) -> None:
        super().__init__(data, prefix, seen)
        self.initial["payload"] = show_payload(seen.get("payload"))

    @property
    def has_own_share(self) -> bool:
        """Then it shows under any method, or a refusal of it could not be mended."""
        share = self["share"]
        return not share.field.disabled and share.value() not in (None, "", 1, "1", "1.0")

    def clean_payload(self) -> Any:
        return read_payload(self.cleaned_data["payload"])

    def clean_share(self) -> float:
        return self.cleaned_data["share"] or 1.0

    def clean(self) -> None:
        if not (self.errors or self.cleaned_data["name"] or self.cleaned_data["key"]):
            raise ValidationError({"name": "Name this arm, or remove it."})


class GuardrailRow(Row):
    metric = forms.ChoiceField(label="Metric")
    tolerance = Number("Must not get worse by", validators=[validate_positive], unit="units")

    def offer(self, metrics: Mapping[str, Metric]) -> None:
        self.metrics = metrics
        names = ((key, metric.name) for key, metric in metrics.items())
        self.fields["metric"] = forms.ChoiceField(
            label="Metric", choices=[("", "Choose a metric"), *names], widget=Select
        )
        if self.seen and is_rate(metrics.get(self.seen["metric"])):
            self.initial["tolerance"] = self.seen["tolerance"] * 100

    def item(self) -> Mapping[str, Any]:
        if self.seen and not (self.is_bound and self.changed_data):
            return self.seen
        key, tolerance = self.cleaned_data["metric"], self.cleaned_data["tolerance"]
        rate = is_rate(self.metrics[key])
        return {"metric": key, "tolerance": from_percent(tolerance) if rate else tolerance}


R = TypeVar("R", bound=Row)


class Rows(Generic[R]):
    """The page posts its rows' prefixes in order, so it may add, drop and move them freely.

    With `keep`, the items that were seen stay, in their order, whatever is posted.
    """

    def __init__(
        self,
        name: str,
        make: Callable[[QueryDict | None, str, Mapping[str, Any]], R],
        seen: Sequence[Mapping[str, Any]],
        data: QueryDict | None,
        *,
        keep: bool,
    ) -> None:
        known = {f"{name}-{index}": item for index, item in enumerate(seen)}
        posted = data.getlist(name) if data is not None else []
        prefixes = dict.fromkeys([*known, *posted] if keep or data is None else posted)
        self.name = name
        self.rows = [
            make(data if prefix in posted else None, prefix, known.get(prefix, {}))
            for prefix in prefixes
        ]
        self.blank = make(None, f"{name}-__new__", {})

    def __iter__(self) -> Iterator[R]:
        return iter(self.rows)

    def are_valid(self) -> bool:
        return not any(row.errors for row in self.rows)
