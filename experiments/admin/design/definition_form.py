"""Turning an experiment's definition into a form's answers, and the answers back into one."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from django import forms
from django.http import QueryDict

from experiments.admin.forms.editing import EditingForm
from experiments.admin.forms.fields import (
    clean_conditions,
    fix,
    free_key,
    from_percent,
    ignore_hidden,
)
from experiments.design.definitions import ARM_DEFAULTS, InvalidItem, blank_definition
from experiments.design.editing import why_fixed
from experiments.design.fields import FIELDS
from experiments.design.ignored_settings import ENDINGS
from experiments.edits import differs
from experiments.metrics.kinds import DEFAULT_KIND, is_rate
from experiments.metrics.ready import kind_chosen, settings_of
from experiments.models import Experiment, Metric
from experiments.stats import ALL_METHODS

from .factor_rows import Combinations
from .questions import NEW_METRIC, Questions
from .rows import ArmRow, GuardrailRow, Row, Rows
from .smallest_change import NEEDS_LEVEL, TOO_LARGE, change_as_stored, change_as_typed

NEW_METRIC_FIELDS = ("event", "kind", "direction", "window_hours")
QUESTIONS = {"practical_difference": "change"}  # where a field is asked under another name
PERCENTS = [name for name, field in FIELDS.items() if field.percent]


class DefinitionForm(Questions, EditingForm):
    """Shows a definition, as it stood under `status`, and gives back the edited one."""

    def __init__(
        self, data: QueryDict | None, subject: str, stored: Mapping[str, Any], status: str
    ) -> None:
        super().__init__(data)
        self.recall(subject, stored, status)
        seen, self.as_opened = self.seen, Experiment(status=self.state)
        self.offer_choices(seen["owner"])
        self.started = self.state != Experiment.Status.DRAFT
        self.initial = self._shown()
        self.arms_fixed = bool(self.why_fixed("arms"))
        for name, field in self.fields.items():
            if reason := self.why_fixed(name):
                # The reason for a concluded experiment is the same for all, and is given once.
                repeated = self.arms_fixed or name == "change_unit" or "." in name
                fix(field, "" if repeated else reason)
        testers: dict[str, list[str]] = {}
        for tester in seen["testers"]:
            testers.setdefault(tester["arm"], []).append(tester["unit"])
        arms = [arm | {"testers": testers.get(arm["key"], [])} for arm in seen["arms"]]
        if seen["factors"]:  # the rows are then only for a change of mind
            arms = [arm | {"testers": []} for arm in blank_definition()["arms"]]
        self.arms = Rows("arms", self._arm_row, arms, data, keep=self.started)
        self.combinations = Combinations(data, seen, self.started)
        if self.arms_fixed:
            self.combinations.fix_factors()
        self.guardrails = Rows(
            "guardrails", self._guardrail_row, seen["guardrails"], data, keep=self.started
        )

    def why_fixed(self, question: str) -> str | None:
        if question in ("change", "change_unit"):
            return why_fixed(self.as_opened, "practical_difference")
        return why_fixed(self.as_opened, "parameters" if "." in question else question)

    def fix_everything(self) -> None:
        self.arms_fixed = True
        for field in self.fields.values():
            fix(field)
        for row in (*self.arms, *self.guardrails):
            row.fix(*row.fields)
        self.combinations.fix_everything()

    def is_valid(self) -> bool:
        has_arms = self.combinations.is_chosen or self.arms.are_valid()
        rows_are_valid = has_arms and self.combinations.is_valid() and self.guardrails.are_valid()
        return super().is_valid() and rows_are_valid

    def clean_targeting(self) -> Any:
        return clean_conditions(self, "targeting")

    def clean(self) -> None:
        values = self.cleaned_data
        is_new = values.get("metric") == NEW_METRIC
        own = f"{values.get('method')}."
        hidden = [name for name in self.fields if "." in name and not name.startswith(own)]
        hidden += () if is_new else NEW_METRIC_FIELDS
        hidden += () if values.get("group") else ("group_share",)
        ignore_hidden(self, hidden)
        if is_new and values.get("event") == "":
            self.add_error("event", "Name the event that shows success, such as purchase.")
        is_hours = values.get("max_days", 1) < 1 and "max_days" in self.changed_data
        if is_hours and values.get("cadence") == Experiment.Cadence.NIGHTLY:
            self.add_error("cadence", "This test may be over before night. Pick Every minute.")
        if "baseline" not in values or "metric" not in values:
            return
        if self._is_rate and not 0 <= (values["baseline"] or 0) <= 100:
            self.add_error("baseline", "A rate lies between 0 and 100%.")
        elif values.get("change_unit") == "relative" and not values["baseline"]:
            self.add_error("baseline", NEEDS_LEVEL)
        elif self._is_rate and not self.errors and self._practical_difference() >= 1:
            self.add_error("change", TOO_LARGE)

    def locate(self, error: InvalidItem) -> tuple[forms.BaseForm, str]:
        """The row that shows an item of the definition, and its field."""
        if self.combinations.is_chosen and error.items != "guardrails":
            name = "combination_testers" if error.items == "testers" else error.items
            return self.combinations, name
        if error.items == "testers":
            return [row for row in self.arms for _ in row.value("testers")][error.index], "testers"
        lists: dict[str, Sequence[Row]] = {
            "arms": self.arms.rows,
            "guardrails": self.guardrails.rows,
        }
        rows = lists.get(error.items)
        return (rows[error.index], error.field) if rows else (self, error.items)

    def new_metric(self) -> dict[str, Any] | None:
        """How the metric that is to be made in place measures, if one is."""
        values = self.cleaned_data
        if values["metric"] != NEW_METRIC:
            return None
        return {
            "event": values["event"],
            "higher_is_better": values["direction"] != "lower",
            "window_hours": values["window_hours"] or self.initial["window_hours"],
            "delay_hours": 0,
            **settings_of(values["kind"] or DEFAULT_KIND),
        }

    def definition(self) -> dict[str, Any]:
        """What was seen, with only what the person changed replaced."""
        values, changed = self.cleaned_data, set(self.changed_data)
        edits = {name: values[name] for name in changed & self.seen.keys()}
        edits |= {name: from_percent(edits[name]) for name in changed.intersection(PERCENTS)}
        edits |= {name: edits[name] or None for name in changed & {"owner", "group"}}
        if changed & {"baseline", "metric", "kind"}:
            edits["baseline"] = self._in_units(values["baseline"])
        if "metric" in changed:
            edits["spread"] = None  # it was the other metric's
        if not self.started and (
            changed & {"change", "change_unit", "baseline", "metric", "kind"}
            or self.seen["practical_difference"] is None
        ):
            edits["practical_difference"] = self._practical_difference()
        if any(name == "method" or "." in name for name in changed):
            method = values["method"]
            given = {name: values[f"{method}.{name}"] for name in ALL_METHODS[method].parameters}
            edits["parameters"] = {name: one for name, one in given.items() if one is not None}
        if not ALL_METHODS[values["method"]].ends:
            edits |= ENDINGS  # their questions were hidden
        if not values["key"]:
            others = Experiment.objects.exclude(key=self.seen["key"]).values_list("key", flat=True)
            edits["key"] = free_key(values["name"], "experiment", others)
        edits["guardrails"] = [row.item() for row in self.guardrails]
        if not self.combinations.is_chosen:
            return {**self.seen, **edits, "factors": None, **self._arms_and_testers()}
        definition = {**self.seen, **edits, **self.combinations.definition()}
        if differs(definition["factors"], self.seen["factors"]):
            del definition["arms"]
        return definition

    @cached_property
    def _is_rate(self) -> bool:
        if self.cleaned_data["metric"] == NEW_METRIC:
            return kind_chosen(self.cleaned_data.get("kind") or DEFAULT_KIND).is_rate
        return is_rate(self.metrics[self.cleaned_data["metric"]])

    def _in_units(self, typed: float | None) -> float | None:
        return from_percent(typed) if typed is not None and self._is_rate else typed

    def _practical_difference(self) -> float:
        values = self.cleaned_data
        return change_as_stored(
            values["change"], values["change_unit"], values["baseline"], self._is_rate
        )

    def _arms_and_testers(self) -> dict[str, Any]:
        taken = {row.value("key") for row in self.arms}
        arms, testers = [], []
        for row in self.arms:
            key = row.value("key") or free_key(row.value("name"), "arm", taken)
            taken.add(key)
            arms.append({"key": key} | {name: row.value(name) for name in ARM_DEFAULTS})
            testers += [{"unit": unit, "arm": key} for unit in row.value("testers")]
        same = sorted(map(str, testers)) == sorted(map(str, self.seen["testers"]))
        return {"arms": arms, "testers": self.seen["testers"] if same else testers}

    def _shown(self) -> dict[str, Any]:
        seen = self.seen
        rate = is_rate(self.metrics.get(seen["metric"]))
        scale = 100 if rate else 1
        baseline, difference = seen["baseline"], seen["practical_difference"]
        change: tuple[float, str] = (10, "relative")
        if difference is not None:
            change = change_as_typed(difference, None if self.started else baseline, rate)
        only_simulated = all(metric.simulated for metric in self.metrics.values())
        return {
            **seen,
            **{name: seen[name] * 100.0 for name in PERCENTS},
            **{f"{seen['method']}.{name}": value for name, value in seen["parameters"].items()},
            "metric": seen["metric"] or (NEW_METRIC if only_simulated else ""),
            "kind": DEFAULT_KIND,
            "direction": "higher",
            "window_hours": Metric().window_hours,
            "baseline": None if baseline is None else baseline * scale,
            "change": change[0],
            "change_unit": change[1],
        }

    def _arm_row(self, data: QueryDict | None, prefix: str, seen: Mapping[str, Any]) -> ArmRow:
        row = ArmRow(data, prefix, seen)
        if seen and self.started:
            row.fix("key", "payload", "share", *(["name"] if self.arms_fixed else []))
        return row

    def _guardrail_row(
        self, data: QueryDict | None, prefix: str, seen: Mapping[str, Any]
    ) -> GuardrailRow:
        row = GuardrailRow(data, prefix, seen)
        row.offer(self.metrics)
        if seen and self.started:
            row.fix("metric", "tolerance")
        return row
