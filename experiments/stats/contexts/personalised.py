"""One update of a personalised experiment: each context's weights, the rule and the verdict."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from experiments.stats.aggregates.cells import Cells, Flags, Floats, Indices
from experiments.stats.aggregates.times import Times
from experiments.stats.always_on.falls import UNKNOWN_LATENESS, Lateness
from experiments.stats.decision.guardrails import Guard
from experiments.stats.decision.plans import Plan
from experiments.stats.decision.reviews import Review, arm_ages, review, timed
from experiments.stats.methods.always_on import MovingLook

from .effects import Influence
from .findings import Findings, fit_contexts
from .gains import Gain
from .guardrails import by_row, judge_rule
from .moving import Recent, review_recent
from .pooling import pool_contexts
from .rules import Rule
from .steering import context_weights
from .verdicts import Ending, decide


@dataclass(frozen=True, kw_only=True)
class Personalised:
    """It reads as a `Review` does, with one more verdict: `rule` says to ship the rule."""

    weights: Floats  # (contexts, arms)
    verdict: str
    arm: int  # the one arm to serve, or -1
    progress: float
    days_to_wait: float
    active: Flags
    harmed: Flags  # (guards, arms)
    cleared: Flags  # (guards, arms): for an arm of the rule, among the units that would get it
    waiting: bool
    undecided: bool
    overall: Review  # of one arm for everyone. Its verdict waits while a rule may pay.
    findings: Findings

    @property
    def influences(self) -> tuple[Influence, ...]:
        return self.findings.influences

    @cached_property
    def rule(self) -> Rule:
        rule = self.findings.prospects.describe(self.findings.rule)
        if isinstance(look := self.overall.look, MovingLook):  # which reads only some of the arms
            arms = look.memory.columns.tolist()
            return Rule(tuple(replace(group, arm=arms[group.arm]) for group in rule.groups))
        return rule

    @property
    def gain(self) -> Gain | None:
        return self.findings.gain

    @property
    def is_proved(self) -> bool:
        """A rule that ships at the last look may be only the best bet, and claims no gain."""
        return self.findings.is_proved

    @property
    def effects(self) -> Floats:
        """What each arm adds to a unit of each context, beside the others. More is better."""
        model = self.findings.model
        return model.averaged.mean * model.blocks.levels.relative[:, None]

    @property
    def pooled(self) -> Cells:
        """The (periods, arms) cells that `overall` read."""
        return self.overall.look.cells

    @property
    def pooled_early(self) -> Cells:
        return self.overall.open_look.cells


def personalise(
    plan: Plan,
    cells: Cells,
    contexts: ArrayLike,
    days: float,
    rng: np.random.Generator,
    draws: int = 10_000,
    *,
    ordered: Collection[int] = (),
    early: Cells | None = None,
    active: ArrayLike | None = None,
    arm_days: ArrayLike | None = None,
    guards: Sequence[Guard] = (),
    launched: datetime | None = None,
    times: Times | None = None,
    lateness: Lateness = UNKNOWN_LATENESS,
) -> Personalised:
    """Weigh the arms in each context and decide, on their lasting effects.

    All cells are shaped (periods, contexts, arms). `contexts` has each one's code for each
    attribute, with -1 for a value that is not known. The codes of the attributes whose indices
    are in `ordered` rise with a number. The other arguments are those of `review`.
    """
    enrolled = early or cells
    codes = _checked(contexts, ordered, [cells, enrolled, *(guard.cells for guard in guards)])
    ages = arm_ages(enrolled.count.sum(1), days, arm_days)
    times = times or Times.filling(len(enrolled.count), days, ages, launched)
    guards = [timed(guard, len(cells.count), times, days, ages, launched, 0) for guard in guards]
    if not plan.rules.ends:
        options = Recent(enrolled, codes, ordered, times, guards, active, lateness)
        return _without_end(plan, cells, days, rng, draws, options)
    overall = review(
        plan,
        pool_contexts(cells, codes),
        days,
        rng,
        draws,
        early=early and pool_contexts(early, codes),
        active=active,
        arm_days=ages,
        guards=[by_row(guard) for guard in guards],
        times=times,
    )
    findings = fit_contexts(overall.look, cells, enrolled, codes, ordered, rng, draws)
    steering = findings
    if early is not None and plan.steers_early:
        steering = fit_contexts(overall.open_look, early, early, codes, ordered, rng, draws)
    steering = steering.linked(findings)
    if days >= plan.max_days or (not plan.adaptive and overall.verdict != "collecting"):
        findings = replace(findings, bet_on=findings.model.likely_attributes(steering.model))
    harmed, cleared = judge_rule(guards, findings, overall)
    if (harmed.any(0) & overall.active).any():
        # An arm harms the units that the rule gives it, so the rule must do without it.
        again = personalise(
            *(plan, cells, codes, days, rng, draws),
            ordered=ordered,
            early=early,
            active=overall.active & ~harmed.any(0),
            arm_days=ages,
            guards=guards,
            times=times,
        )
        return replace(again, harmed=again.harmed | harmed)

    safe = np.asarray(cleared.all(0))
    ending = decide(overall, findings, steering, safe)
    return Personalised(
        weights=context_weights(overall, findings, steering, ending, safe),
        **ending._asdict(),
        days_to_wait=float(overall.days_to_wait),
        active=overall.active,
        harmed=harmed,
        cleared=cleared,
        overall=_held_back(overall, ending),
        findings=findings,
    )


def _without_end(
    plan: Plan, cells: Cells, days: float, rng: np.random.Generator, draws: int, recent: Recent
) -> Personalised:
    overall, findings, weights = review_recent(plan, cells, days, rng, draws, recent)
    return Personalised(
        weights=weights,
        verdict="collecting",
        arm=-1,
        progress=0.0,
        days_to_wait=0.0,
        active=overall.active,
        harmed=overall.harmed,
        cleared=overall.cleared,
        waiting=False,
        undecided=False,
        overall=overall,
        findings=findings,
    )


def _checked(contexts: ArrayLike, ordered: Collection[int], all_cells: Sequence[Cells]) -> Indices:
    codes = np.asarray(contexts)
    if codes.ndim != 2 or not len(codes) or (codes.size and codes.dtype.kind not in "iub"):
        raise ValueError("contexts must be whole numbers, shaped (contexts, attributes).")
    for cells in all_cells:
        if cells.count.ndim != 3 or cells.count.shape[1] != len(codes):
            shape = f"(periods, {len(codes)}, arms), not {cells.count.shape}"
            raise ValueError(f"For these contexts, cells must be shaped {shape}.")
    if not set(ordered) <= set(range(codes.shape[1])):
        raise ValueError(f"ordered must hold indices of the {codes.shape[1]} attributes.")
    return codes.astype(np.intp)


def _held_back(overall: Review, ending: Ending) -> Review:
    return replace(
        overall,
        verdict=np.asarray("collecting" if ending.verdict == "rule" else ending.verdict)[()],
        arm=np.asarray(ending.arm)[()],
        progress=np.asarray(ending.progress),
        waiting=np.asarray(ending.waiting),
        undecided=np.asarray(ending.undecided),
    )
