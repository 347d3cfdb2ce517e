"""The verdict in one plain sentence. Only a winner's sentence claims a lift."""

import math
from collections.abc import Sequence

from experiments.stats.decision.plans import Plan
from experiments.stats.decision.reviews import Review
from experiments.stats.results import ArmResult, OptionResult, Verdict
from experiments.wording import time_span

# From this chance of being best, a reader will ask what the test is waiting for.
SEEMS_SETTLED = 0.95


def state_verdict(plan: Plan, review: Review, arms: Sequence[ArmResult], held: str) -> Verdict:
    if held:
        return Verdict(
            "collecting", None, f"No verdict until this is resolved: {held.rstrip('.')}."
        )
    control, leader = arms[0], arms[int(review.leader)]
    if review.verdict == "collecting":
        return Verdict("collecting", None, _collecting(review, arms))
    if review.undecided:
        text = (
            f"Your decision: time ran out with {name_of(leader)} ahead, "
            "but its guardrails have not ruled out harm."
        )
        return Verdict("inconclusive", None, text)
    arm = arms[int(review.arm)]
    if review.verdict == "winner":
        lift = describe_lift(arm, plan.higher_is_better)
        text = f"Ship {name_of(arm)}: it beats the control by {lift}."
        return Verdict("winner", arm.key, text)
    if review.verdict == "best_bet":
        text = (
            f"{name_of(arm)} is the best bet, with {describe_chance(arm)} of being best, "
            "but it is not proved to beat the control."
        )
        if _range_shows_a_gain(arm, plan.higher_is_better):
            text += " Its range clears zero, but proof asks more of a test that is looked at often."
        return Verdict("best_bet", arm.key, text)
    if review.verdict == "keep_control":
        reason = "no other arm has shown a gain worth switching for"
        if review.active.sum() == 1:
            reason = "every other arm has been retired"
        return Verdict("keep_control", control.key, f"Keep {name_of(control)}: {reason}.")
    advice = f"keep {name_of(control)}"
    if arm is not control:
        chance = describe_chance(arm)
        advice = f"{name_of(arm)} leads, with {chance} of being best, but no lift is claimed"
    return Verdict(
        "inconclusive",
        arm.key,
        f"No clear result in {time_span(plan.max_days, plan.max_days)}: {advice}.",
    )


def _collecting(review: Review, arms: Sequence[ArmResult]) -> str:
    leader = arms[int(review.leader)]
    if review.waiting:
        return f"Waiting on guardrails: {name_of(leader)} leads, but harm is not ruled out yet."
    if not any(arm.units for arm in arms):
        return "Collecting: no units have been enrolled yet."
    if not review.look.fit.count.any():
        return "Collecting: no unit's measurement window has closed yet."
    if not review.look.fit.ready:
        return "Collecting: there are too few outcomes to compare the arms yet."
    likeliest = max(arms, key=lambda arm: arm.chance_best)
    standing = (
        f"Collecting: {name_of(likeliest)} leads, with {describe_chance(likeliest)} of being best"
    )
    if review.progress >= 1:
        wait = time_span(float(review.days_to_wait), review.plan.max_days)
        return f"{standing}, but the test must run another {wait}."
    if likeliest.chance_best >= SEEMS_SETTLED:
        return f"{standing}, but a verdict needs more evidence that the lead will last."
    return f"{standing}, which does not settle it yet."


def _range_shows_a_gain(arm: ArmResult, higher_is_better: bool) -> bool:
    low, high = arm.lift_interval or (0, 0)
    return low > 0 if higher_is_better else high < 0


def describe_lift(arm: ArmResult, higher_is_better: bool) -> str:
    lift, interval, scale, unit = arm.relative_lift, arm.relative_lift_interval, 100, "%"
    if lift is None:
        lift, interval, scale, unit = arm.lift, arm.lift_interval, 1, ""
    assert lift is not None
    assert interval is not None
    low, high = sorted(scale * end * (1 if higher_is_better else -1) for end in interval)
    # Enough decimals that the low end, which is above zero, does not read as zero.
    decimals = max(1, -math.floor(math.log10(low)) + (not unit))
    size = f"{abs(lift) * scale:,.{decimals}f}{unit}"
    return f"{size} ({low:,.{decimals}f} to {high:,.{decimals}f}{unit})"


def describe_chance(arm: ArmResult | OptionResult) -> str:
    percent = round(100 * arm.chance_best)
    if percent > 99:
        return "over a 99% chance"
    return f"{'an' if percent in (8, 11, 18) or 80 <= percent < 90 else 'a'} {percent}% chance"


def name_of(arm: ArmResult) -> str:
    """A name that is a phrase, such as a headline, would otherwise run into the sentence."""
    return f"“{arm.name}”" if len(arm.name.split()) > 2 else arm.name
