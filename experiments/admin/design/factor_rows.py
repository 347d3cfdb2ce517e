"""The form's other way to say which versions compete: factors, and the options of each."""

import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import QueryDict

from experiments.admin.forms.fields import Items, Number, Text, fix, read_payload, show_payload
from experiments.design.factors import MAX_NAME_LENGTH, complaint_about
from experiments.limits import MAX_COMBINATIONS, MAX_VALUE
from experiments.models.fields import validate_positive
from experiments.stats.aggregates.parts import Option, is_curve
from experiments.wording import quoted

from .rows import Row, Rows

ARMS, FACTORS = "arms", "factors"
LIST, RANGE = "list", "range"
RANGE_FIELDS = ("low", "high", "step", "today")


def _bounded(label: str, **options: Any) -> Number:
    return Number(label, required=False, min_value=-MAX_VALUE, max_value=MAX_VALUE, **options)


class FactorRow(Row):
    """`seen` has a `name` and `options`. A new row that is left empty counts for nothing."""

    name = Text("Factor", max_length=MAX_NAME_LENGTH, hint="Such as headline")
    kind = forms.ChoiceField(
        label="It is",
        choices=[(LIST, "A list of options"), (RANGE, "A number in a range")],
        required=False,
    )
    options = Text("Options", "One a line, with what people get today first.", rows=3)
    low = _bounded("From")
    high = _bounded("To")
    step = _bounded("In steps of", validators=[validate_positive])
    today = _bounded("Today", hint="The lowest")

    def __init__(self, data: QueryDict | None, prefix: str, seen: Mapping[str, Any]) -> None:
        super().__init__(data, prefix, seen)
        self.lines = {_line(option): option for option in seen.get("options", ())}
        self.initial.update(kind=LIST, options="\n".join(self.lines))
        self.initial.update(_as_range(seen.get("options", ())))

    def clean(self) -> None:
        values = self.cleaned_data
        is_range = values.get("kind") == RANGE
        for name in ["options"] if is_range else RANGE_FIELDS:
            self.errors.pop(name, None)
        is_empty = not (values.get("name") or values.get("options") or is_range)
        if self.errors or (self.seen and not self.changed_data) or (is_empty and not self.seen):
            return
        if not values["name"]:
            raise ValidationError({"name": "Name this factor, or remove it."})
        values["listed"] = self._range() if is_range else self._listed()
        if complaint := complaint_about(values["name"], values["listed"]):
            raise ValidationError({"step" if is_range else "options": complaint})

    def factor(self) -> tuple[str, list[Option]] | None:
        if self.is_bound and "listed" in self.cleaned_data:
            return self.cleaned_data["name"], self.cleaned_data["listed"]
        return (self.seen["name"], self.seen["options"]) if self.seen else None

    def _listed(self) -> list[Option]:
        """Numbers or flags if they all are, and otherwise text. One line is split at its commas."""
        text = self.cleaned_data["options"]
        lines = [line.strip() for line in text.split("\n") if line.strip()]
        if len(lines) == 1:
            lines = Items("").to_python(text)
        read = [self.lines.get(line, _read(line)) for line in lines]
        is_typed = {type(one) for one in read} in ({int}, {float}, {int, float}, {bool})
        return [
            option if is_typed or isinstance(option, str) or line in self.lines else line
            for line, option in zip(lines, read, strict=True)
        ]

    def _range(self) -> list[Option]:
        low, high, step, today = (self.cleaned_data[name] for name in RANGE_FIELDS)
        for name in RANGE_FIELDS[:3]:
            if self.cleaned_data[name] is None:
                raise ValidationError({name: "Enter a number."})
        if high <= low:
            raise ValidationError({"high": "Make this higher than From."})
        if (high - low) / step >= MAX_COMBINATIONS:
            complaint = f"This makes over {MAX_COMBINATIONS} values. Take larger steps."
            raise ValidationError({"step": complaint})
        return _stepped(low, high, step, low if today is None else today)


class Combinations(forms.Form):
    """Whether the arms are listed or come from factors; and if so, the factors and the testers."""

    design = forms.ChoiceField(
        choices=[(ARMS, "List the arms"), (FACTORS, "Combine factors")],
        required=False,
        widget=forms.RadioSelect,
    )
    combination_testers = Text(
        "Testers",
        "Units that always get one combination, uncounted. One a line: its id, =, and the arm's "
        "key. The keys are listed on the launch page.",
        rows=2,
        hint="qa-1 = buy-now_10",
    )

    def __init__(self, data: QueryDict | None, seen: Mapping[str, Any], started: bool) -> None:
        factors = seen.get("factors") or {}
        testers = (f"{one['unit']} = {one['arm']}" for one in seen["testers"] if factors)
        initial = {
            "design": FACTORS if factors else ARMS,
            "combination_testers": "\n".join(testers),
        }
        super().__init__(data, initial=initial, use_required_attribute=False)
        self.seen, self.started = seen, started
        self.fields["design"].disabled = started
        items = [{"name": name, "options": options} for name, options in factors.items()]
        self.rows = Rows("factors", self._row, items or [{}, {}], data, keep=started)

    @property
    def is_chosen(self) -> bool:
        return bool((self["design"].value() or self.initial["design"]) == FACTORS)

    def fix_everything(self) -> None:
        for field in self.fields.values():
            fix(field)
        self.fix_factors()

    def fix_factors(self) -> None:
        for row in self.rows:
            row.fix(*row.fields)

    def clean_combination_testers(self) -> list[Mapping[str, str]]:
        if not self.is_chosen or "combination_testers" not in self.changed_data:
            return self.seen["testers"] if self.seen.get("factors") else []
        testers: list[Mapping[str, str]] = []
        for line in filter(str.strip, self.cleaned_data["combination_testers"].split("\n")):
            unit, _, arm = (part.strip() for part in line.rpartition("="))
            if not (unit and arm):
                raise ValidationError(f"Write {quoted(line)} as an id, =, and an arm's key.")
            testers.append({"unit": unit, "arm": arm})
        return testers

    def clean(self) -> None:
        if not self.is_chosen:
            return
        if not self.rows.are_valid():
            raise ValidationError("Mend the factors that are marked.")
        names = [name for name, _ in self._factors()]
        if not names:
            raise ValidationError("Give at least one factor, with its options.")
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValidationError(f"Two factors are named {quoted(twice[0])}. Rename one.")

    def definition(self) -> dict[str, Any]:
        testers = self.cleaned_data["combination_testers"]
        return {"factors": dict(self._factors()), "testers": testers}

    def _factors(self) -> list[tuple[str, list[Option]]]:
        return [factor for row in self.rows if (factor := row.factor())]

    def _row(self, data: QueryDict | None, prefix: str, seen: Mapping[str, Any]) -> FactorRow:
        row = FactorRow(data, prefix, seen)
        if seen and self.started:
            row.fix("name", "today")
        return row


def _line(option: Option) -> str:
    shown = show_payload(option)
    return json.dumps(option, ensure_ascii=False) if "\n" in shown else shown


def _read(line: str) -> Option:
    """A line that is no plain JSON value, such as [New], is the text that was typed."""
    try:
        option = json.loads(line, parse_constant=str) if line[0] in "-0123456789" else None
        option = read_payload(line) if option is None else option
    except (ValidationError, ValueError):
        return line
    return option if isinstance(option, Option) else line


def _stepped(low: float, high: float, step: float, today: float) -> list[Option]:
    """Today's value, then the range's. In decimals, so that three steps of 0.1 make 0.3."""
    first, last, size, control = (Decimal(str(value)) for value in (low, high, step, today))
    steps = [first + size * count for count in range(int((last - first) / size) + 1)]
    values = list(dict.fromkeys([control, *steps, last]))
    are_whole = all(value == int(value) for value in values)
    return [int(value) if are_whole else float(value) for value in values]


def _as_range(options: Sequence[Option]) -> dict[str, Any]:
    """The range that gives just these options, if one does."""
    if not is_curve(options):
        return {}
    today, *rest = map(float, options)
    for low, second, *_ in filter(is_curve, (sorted([today, *rest]), sorted(rest))):
        step, high = float(Decimal(str(second)) - Decimal(str(low))), max(today, *rest)
        is_in_steps = 2 <= round((high - low) / step, 9) < MAX_COMBINATIONS
        if is_in_steps and _stepped(low, high, step, today) == list(options):
            return {"kind": RANGE, "low": low, "high": high, "step": step, "today": today}
    return {}
