"""The rules that hold for every method's weights."""

import numpy as np
from numpy.typing import ArrayLike

from experiments.stats.aggregates.arrays import divide, normalise
from experiments.stats.aggregates.cells import Flags, Floats

from .settings import Settings

# The control's least share while the leader's guardrails are open.
GUARDED_CONTROL_SHARE = 0.2


def among(weights: Floats, active: Flags) -> Floats:
    """Weights that sum to one over the active arms, and are even if those had none."""
    kept = weights * active
    return normalise(np.where(kept.any(-1, keepdims=True), kept, active))


def with_floor(weights: Floats, active: Flags, floor: float) -> Floats:
    """Give each active arm `floor`, and share the rest by the weights."""
    floors = np.minimum(floor, normalise(active))
    return floors + (1 - floors.sum(-1, keepdims=True)) * weights


def at_least(weights: Floats, least: Floats) -> Floats:
    """Raise each weight to its least, out of what the other arms have above theirs."""
    least = least / np.maximum(least.sum(-1, keepdims=True), 1)
    spare = np.maximum(weights - least, 0)
    room = np.maximum(1 - least.sum(-1, keepdims=True), 0)
    return least + spare * divide(room, spare.sum(-1, keepdims=True))


def protect(
    plan: Settings, weights: Floats, active: Flags, new: Flags, control_share: Floats | float = 0.0
) -> Floats:
    """Keep the floor, an even share for new arms, and the control's share, which comes first."""
    even = normalise(active)
    least = np.where(new, even, np.minimum(plan.parameter("floor"), even))
    control = np.maximum(np.maximum(control_share, plan.control_share), least[..., 0])
    others = np.maximum(least[..., 1:].sum(-1), 1 - control)
    least *= divide(1 - control, others)[..., None]
    least[..., 0] = control
    return at_least(weights, least)


def initial_weights(plan: Settings, arms: int) -> Floats:
    """The first period's weights: even, but for set shares and the control's protected share."""
    active = np.ones(arms, dtype=bool)
    if plan.adaptive:
        return protect(plan, normalise(active), active, ~active)
    shares = np.ones(arms) if plan.shares is None else np.array(plan.shares, dtype=float)
    if len(shares) != arms:
        raise ValueError(f"shares must have one number for each of {arms} arms, not {len(shares)}.")
    return at_least(normalise(shares), (np.arange(arms) == 0) * float(plan.control_share))


def rebalance(
    plan: Settings, weights: ArrayLike, active: ArrayLike, added: ArrayLike = ()
) -> Floats:
    """The weights after an arm is added or retired, or the control's share changes.

    `active` is a mask of all arms. `weights` may stop short of the new ones, and `added` holds
    their indices, or is a mask.
    """
    live = np.array(active, dtype=bool)
    arms = live.shape[-1]
    if not plan.adaptive:
        return among(initial_weights(plan, arms), live)
    given = np.asarray(weights, dtype=float)
    before = np.zeros(live.shape)
    before[..., : given.shape[-1]] = given
    new = np.arange(arms) >= given.shape[-1]
    if np.size(added):
        new[np.asarray(added)] = True
    even = normalise(live) * new
    kept = np.maximum(1 - even.sum(-1, keepdims=True), 0) * among(before, live & ~new)
    return protect(plan, even + kept, live, new)
