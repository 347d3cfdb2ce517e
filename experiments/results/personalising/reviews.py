"""A personalised experiment's review, and what it adds to the results and to the next period."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from experiments.design.rules import describe_conditions, describe_rule
from experiments.metrics.codings import name_codes
from experiments.metrics.context_measurements import ContextMeasurement
from experiments.models import Period
from experiments.results.gains import unmoved_weights
from experiments.serving.context_weights import DIGITS, codes_of
from experiments.stats import Personalised, Review
from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.cells import Floats
from experiments.stats.results import (
    AttributeResult,
    GroupResult,
    Personalisation,
    Results,
    RuleGain,
    Verdict,
)
from experiments.stats.summary.leaders import describe_gain
from experiments.wording import whole_days
from manyarm_rules.contexts import Coding
from manyarm_rules.spec import RuleLine

from . import words
from .periods import weights_served


def codes_for_statistics(codings: Sequence[Coding]) -> NDArray[np.intp]:
    """There, values and bands count from 0, and -1 is what falls back."""
    return codes_of(codings) - 1


@dataclass(frozen=True)
class ContextReview:
    found: Personalised
    primary: ContextMeasurement
    periods: Sequence[Period]
    may_move: bool  # under frequent updates, weights wait their turn

    @cached_property
    def overall(self) -> Review:
        """Of the arms over all units, with the guardrails as they bear on the rule."""
        found = self.found
        return replace(
            found.overall,
            weights=self.mean_of(found.weights),
            verdict=np.asarray(found.verdict),
            harmed=found.harmed,
            cleared=found.cleared,
        )

    @cached_property
    def served(self) -> Floats:
        """Each period's weights, shaped (periods, contexts, arms)."""
        return weights_served(self.periods, self.primary.codings, len(self.primary.arms))

    @cached_property
    def group_of_context(self) -> NDArray[np.intp]:
        return self.found.rule.group_of(codes_for_statistics(self.primary.codings))

    @property
    def arm_of_context(self) -> NDArray[np.intp]:
        return self.found.rule.arms(codes_for_statistics(self.primary.codings))

    @property
    def ships_rule(self) -> bool:
        return self.found.verdict == "rule"

    @cached_property
    def lines(self) -> list[RuleLine]:
        """Those of the rule that the data suggest, less the last, which is for everyone else."""
        codings, arms = self.primary.codings, self.primary.arms
        return [
            RuleLine(when=when, arm=arms[group.arm].key)
            for group in self.found.rule.groups
            if (when := words.conditions_for(codings, group.values))
        ]

    def mean_of(self, weights: Floats, group: int | None = None) -> Floats:
        """Each arm's share of the new units, or of those in one of the rule's groups."""
        share = self.found.findings.share
        if group is not None:
            share = share * (self.group_of_context == group)
        return divide(share @ weights, share.sum())

    def describe_move(self, weights: Floats) -> str | None:
        """The largest rise of an arm within one of the rule's groups, if it has several."""
        if not self.lines:
            return None
        groups = range(len(self.lines) + 1)
        old, new = (
            np.array([self.mean_of(table, group) for group in groups])
            for table in (self.served[-1], weights)
        )
        group, arm = divmod(int((new - old).argmax()), new.shape[1])
        if f"{old[group, arm]:.1%}" == f"{new[group, arm]:.1%}":
            return None
        who = "For everyone outside the rule's groups"
        if group < len(self.lines):
            who = f"Where {describe_conditions(self.lines[group]['when'])}"
        return (
            f"{who}, {self.primary.arms[arm]} goes from {old[group, arm]:.1%} "
            f"to {new[group, arm]:.1%} of traffic"
        )

    def added_to(self, results: Results, weights: Floats, *, is_held: bool) -> Results:
        """`results` are of one arm for everyone. `weights` are those in force from now on."""
        found = self._describe(weights, is_final=self.found.verdict != "collecting" and not is_held)
        results = replace(results, personalisation=found, **self._costs(results))
        if results.always_on:
            if found.rule and not is_held:
                text = f"Each group has its own leader now: {found.rule}."
                text += describe_gain(results.always_on.relative_gain)
                results = replace(results, verdict=replace(results.verdict, text=text))
            return results
        if results.verdict.kind == "collecting":
            results = self._with_progress(results)
        if is_held or not self.lines:
            return results
        return self._with_verdict_on_rule(results, found)

    def _describe(self, weights: Floats, *, is_final: bool) -> Personalisation:
        codings, arms, rule = self.primary.codings, self.primary.arms, self.found.rule
        attributes = tuple(
            AttributeResult(
                names=tuple(codings[index]["name"] for index in one.attributes),
                chance=float(one.chance),
                matters=bool(one.matters),
                differs=bool(one.differs),
                told_apart=() if one.attributes[1:] else name_codes(codings[one.attributes[0]]),
            )
            for one in self.found.influences
        )
        text = words.say_what_matters(attributes, is_final=is_final)
        if not self.lines:
            if any(one.matters for one in attributes):
                text += " Even so, no group gains by an arm of its own."
            return Personalisation(text=text, attributes=attributes)
        gain, names = self.found.gain, {arm.key: str(arm) for arm in arms}
        return Personalisation(
            text=text,
            rule=describe_rule(self.lines, arms[rule.fallback].key, names),
            attributes=attributes,
            groups=tuple(self._group(index, weights) for index in range(len(rule.groups))),
            gain=RuleGain(
                arm=arms[gain.arm].key,
                lift=gain.lift,
                lift_interval=gain.interval,
                relative_lift=gain.relative_lift,
                relative_lift_interval=gain.relative_lift_interval,
                is_proved=self.found.is_proved,
            )
            if gain
            else None,
        )

    def _group(self, index: int, weights: Floats) -> GroupResult:
        group = self.found.rule.groups[index]
        when = self.lines[index]["when"] if index < len(self.lines) else None
        # A quantile's effects are on that of all units, which would pass for the group's own.
        has_lift = group.arm and not self.primary.metric.quantile
        return GroupResult(
            label=describe_conditions(when) if when else "everyone else",
            when=when,
            arm=self.primary.arms[group.arm].key,
            share=group.share,
            chance_best=group.chance or 0.0,
            relative_lift=group.lift if has_lift else None,
            relative_lift_interval=group.interval if has_lift else None,
            weights=tuple(self.mean_of(weights, index).tolist()),
        )

    def _costs(self, results: Results) -> dict[str, Any]:
        """Against each context's own best arm, and against the split that the test began with."""
        if results.cost is None:
            return {}
        counts, effects = self.primary.counts_by_context, self.found.effects
        is_offered = self.served > 0
        best = np.where(is_offered, effects, effects.min()).max(-1, keepdims=True)
        cost = float((counts * is_offered * (best - effects)).sum())
        if not self.found.overall.plan.adaptive:
            return {"cost": cost}
        unmoved = unmoved_weights(self.periods, self.primary.arms)[:, None]
        moved = np.round(self.served - unmoved, DIGITS - 1)
        return {"cost": cost, "saved": float((counts.sum(-1) * np.vecdot(moved, effects)).sum())}

    def _with_progress(self, results: Results) -> Results:
        """The forecast for one arm knows nothing of a rule that may yet pay."""
        found, days = self.found, results.days
        progress = min(found.progress, float(divide(days, days + found.days_to_wait)))
        remaining = found.days_to_wait if found.progress >= 1 and results.days_remaining else None
        return replace(results, progress=progress, days_remaining=remaining)

    def _with_verdict_on_rule(self, results: Results, described: Personalisation) -> Results:
        found, rule = self.found, described.rule
        if self.ships_rule:
            assert found.gain is not None
            text = words.advise_rule(described, str(self.primary.arms[found.gain.arm]))
            verdict = Verdict("rule", None, text)
            return replace(results, verdict=verdict, progress=1.0, days_remaining=0.0)
        if found.undecided:
            text = f"Your decision: time ran out before guardrails could clear this rule: {rule}."
        elif found.verdict != "collecting":
            return results
        elif found.waiting:
            text = f"Waiting on guardrails: harm is not ruled out yet for this rule: {rule}."
        else:
            text = f"Collecting: this rule leads so far: {rule}."
            if found.progress >= 1:
                text += f" The test must run another {whole_days(found.days_to_wait)}."
        return replace(results, verdict=replace(results.verdict, text=text))
