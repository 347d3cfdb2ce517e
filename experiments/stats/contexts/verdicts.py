"""When a personalised experiment stops, and whether on a rule or on one arm."""

from typing import NamedTuple

from experiments.stats.aggregates.cells import Flags
from experiments.stats.decision.reviews import Review
from experiments.stats.methods import earn

from .findings import Findings

# A rule may leave this many times the loss that `earn` accepts, as it makes several choices.
RULE_LOSS = 2


class Ending(NamedTuple):
    verdict: str
    arm: int
    progress: float
    waiting: bool = False
    undecided: bool = False


def decide(overall: Review, findings: Findings, steering: Findings, safe: Flags) -> Ending:
    """Ship a rule that gains, once little is left to learn or time is up.

    Otherwise end as `overall` does, but not while a rule may yet pay.
    """
    plan = overall.plan
    timed_out = bool(overall.look.days >= plan.max_days)
    if findings.gains:
        progress = _little_to_learn(overall, findings) if plan.adaptive else float(overall.progress)
        if not timed_out and (progress < 1 or overall.days_to_wait > 0):
            return Ending("collecting", -1, progress)
        if all(safe[group.arm] for group in findings.rule.groups):
            return Ending("rule", -1, 1.0)
        if timed_out:
            return Ending("inconclusive", -1, progress, undecided=True)
        return Ending("collecting", -1, progress, waiting=True)

    one_arm = Ending(
        str(overall.verdict),
        int(overall.arm),
        float(overall.progress),
        bool(overall.waiting),
        bool(overall.undecided),
    )
    if timed_out or not plan.adaptive or not one_arm.progress:
        return one_arm
    progress = toward_one_arm(steering)
    return one_arm if progress >= 1 else Ending("collecting", -1, min(progress, one_arm.progress))


def _little_to_learn(overall: Review, findings: Findings) -> float:
    """Progress toward knowing each context's best arm, whatever a short rule leaves out."""
    if not overall.is_sound:
        return 0.0
    accepted = RULE_LOSS * _accepted_loss(findings)
    return accepted / max(findings.prospects.left_to_learn, accepted)


def toward_one_arm(findings: Findings) -> float:
    """Progress toward ruling out that any rule could gain much over the best single arm."""
    accepted = _accepted_loss(findings)
    return accepted / max(findings.prospects.most_gain, accepted)


def _accepted_loss(findings: Findings) -> float:
    plan = findings.look.plan
    return earn.setting(plan, "loss_threshold") * plan.practical_difference
