"""An endless test's review as the figures and sentences that people read."""

from collections.abc import Sequence

import numpy as np

from experiments.stats.always_on.filters import SPEEDS
from experiments.stats.decision.reviews import Review
from experiments.stats.estimation.posteriors import WIDEN
from experiments.stats.methods.always_on import MovingLook
from experiments.stats.results import ArmResult, Observed

from .sentences import describe_chance, name_of

Z = 1.96 * WIDEN
# The fastest daily change, as a standard deviation, that each word stands for.
PACES = {0.02: "has held steady", 0.06: "changes over weeks", 0.2: "changes from day to day"}
SURE_OF_PACE = 0.7


def compare_now(
    review: Review, arms: Sequence[Observed], weights: Sequence[float]
) -> tuple[ArmResult, ...]:
    """Each live arm against the control, which is the first, as they stand now."""
    look = _look_of(review)
    belief, scale = look.belief, look.scale
    apart = belief.parts.mean - belief.parts.mean[:, :1]
    gap = belief.average(apart)
    spread = belief.parts.against(np.zeros(len(apart), np.intp)) ** 2 + (apart - gap) ** 2
    margin = Z * np.sqrt(belief.average(spread))
    control = float(look.means_now[0])
    ends = np.array([gap - margin, gap, gap + margin])
    lifts = scale.sign * ends * scale.unit
    if scale.is_relative:
        lifts = control * np.expm1(scale.upward * ends)
    lifts = look.memory.widened(np.sort(lifts, axis=0))
    is_known = look.memory.widened(look.fit.ready & look.active & (look.fit.count > 0))
    chances, losses = review.chance_best, review.expected_loss
    rows = []
    for index, arm in enumerate(arms):
        low, lift, high = lifts[:, index].tolist()
        is_compared = bool(index and is_known[index] and is_known[0])
        is_relative = is_compared and control > 0
        rows.append(
            ArmResult(
                **vars(arm),
                lift=lift if is_compared else None,
                lift_interval=(low, high) if is_compared else None,
                relative_lift=lift / control if is_relative else None,
                relative_lift_interval=(low / control, high / control) if is_relative else None,
                chance_best=float(chances[index]),
                weight=weights[index],
                expected_loss=float(losses[index]) if is_known[index] else None,
            )
        )
    return tuple(rows)


def say_who_leads(review: Review, arms: Sequence[ArmResult], gain: float | None, held: str) -> str:
    """`gain` is relative to an even split."""
    if held:
        return f"The weights are held until this is resolved: {held.rstrip('.')}."
    if not any(arm.units for arm in arms):
        return f"No units have been enrolled {'yet' if gain is None else 'lately'}."
    leader = arms[int(review.leader)]
    if review.active.sum() == 1:
        text = f"{name_of(leader)} is the only live arm."
    elif not review.look.fit.ready:
        return "There are too few outcomes to compare the arms yet, so traffic is split evenly."
    else:
        text = f"{name_of(leader)} leads now, with {describe_chance(leader)} of being best."
    return text + describe_gain(gain)


def describe_gain(gain: float | None) -> str:
    """A sentence to follow another, or nothing."""
    if gain is None or abs(gain) < 0.0005:
        return ""
    side = "better" if gain > 0 else "worse"
    return f" So far, moving traffic has done {abs(gain):.1%} {side} than an even split."


def describe_pace(review: Review) -> str:
    """Empty until the data favour one of the paces."""
    chances, limits = _look_of(review).belief.chances, list(PACES)
    by_pace = np.bincount(np.searchsorted(limits, SPEEDS), chances)
    if by_pace.max() < SURE_OF_PACE:
        return ""
    return f"The arms' worth {[*PACES.values(), 'changes within hours'][by_pace.argmax()]}."


def _look_of(review: Review) -> MovingLook:
    assert isinstance(review.look, MovingLook)
    return review.look
