"""Reading and editing a personalised experiment's rule before it is shipped."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.http import QueryDict

from experiments.admin.forms.fields import Conditions, clean_conditions
from experiments.admin.forms.widgets import Select
from experiments.audit import Kind
from experiments.design import lifecycle
from experiments.design.definitions import InvalidItem
from experiments.design.rules import rule_of
from experiments.limits import MAX_RULE_LINES
from experiments.results.latest import current_results

from .action_forms import ActionForm
from .rows import Row, Rows

STARTS = {
    "served": "the rule that is served",
    "suggested": "the rule that the results suggest",
    "earlier": "the rule that was served before",
}


class LineRow(Row):
    when = Conditions("Where")
    arm = forms.ChoiceField()

    def clean_when(self) -> Any:
        return clean_conditions(self, "when")


class RuleForm(ActionForm):
    """It opens on one of `STARTS`. What is posted is the whole rule."""

    template = "design/rule.html"
    most_lines = MAX_RULE_LINES
    arm = forms.ChoiceField()

    def prepare(self) -> None:
        self.arms = [
            (arm.key, str(arm)) for arm in self.experiment.arms.all() if not arm.retired_at
        ]
        self.fields["arm"] = self._arm_field("Everyone else gets")
        known = self._known_rules()
        start = self.initial.get("start")
        start = start if start in known else next(iter(known), None)
        shown = known[start] if start else {"rule": [], "arm": None}
        self.start = STARTS.get(start or "")
        self.other_starts = {name: STARTS[name] for name in known if known[name] != shown}
        self.initial = {"arm": shown["arm"]}
        data = self.data if isinstance(self.data, QueryDict) and self.is_bound else None
        self.lines = Rows("lines", self._line_row, shown["rule"], data, keep=False)

    def is_valid(self) -> bool:
        return super().is_valid() and self.lines.are_valid()

    def save(self, user: User, now: datetime) -> None:
        rule, arm = [row.cleaned_data for row in self.lines], self.cleaned_data["arm"]
        lifecycle.ship(self.experiment.pk, arm, user.get_username(), now, rule)

    def locate(self, error: InvalidItem) -> tuple[forms.BaseForm, str]:
        return self.lines.rows[error.index], error.field

    def _known_rules(self) -> dict[str, dict[str, Any]]:
        experiment, known = self.experiment, {}
        if experiment.rule and experiment.chosen_arm:
            known["served"] = {"rule": experiment.rule, "arm": experiment.chosen_arm.key}
        found = current_results(experiment).personalisation
        if found and found.groups:
            known["suggested"] = {"rule": rule_of(found.groups), "arm": found.groups[-1].arm}
        endings = experiment.activities.filter(kind=Kind.CONCLUDED)  # the latest first
        for changes in endings.values_list("changes", flat=True):
            if changes and changes["rule"][0]:
                known["earlier"] = {"rule": changes["rule"][0], "arm": changes["arm"][0]}
                break
        return known

    def _arm_field(self, label: str) -> forms.ChoiceField:
        complaint = "That arm has been retired. Pick another."
        return forms.ChoiceField(
            label=label,
            choices=self.arms,
            widget=Select,
            error_messages={"invalid_choice": complaint},
        )

    def _line_row(self, data: QueryDict | None, prefix: str, seen: Mapping[str, Any]) -> LineRow:
        row = LineRow(data, prefix, seen)
        row.fields["arm"] = self._arm_field("Serve")
        return row
