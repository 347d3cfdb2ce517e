"""One update: the next weights and the verdict. The nightly job and the simulator both call it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from experiments.stats.aggregates.arrays import divide, normalise, only, pick
from experiments.stats.aggregates.cells import Cells, Flags, Floats, Indices
from experiments.stats.estimation.estimates import INFORMATIVE_OUTCOMES, estimate
from experiments.stats.estimation.posteriors import draw_noise
from experiments.stats.methods.common.looks import Look
from experiments.stats.methods.common.weights import among, initial_weights, protect, with_floor
from experiments.stats.parameters import check_number

from .guardrails import Guard, judge
from .plans import Plan

FEWEST_UNITS = 5
FAIR_START_DAYS = 1
# The control's least share while the leader's guardrails are open.
GUARDED_CONTROL_SHARE = 0.2


@dataclass(frozen=True, kw_only=True)
class Review:
    """Arrays over the leading axes (...), with a last axis of arms where noted."""

    weights: Floats  # (..., arms)
    verdict: NDArray[np.str_]
    arm: Indices  # the arm to serve, or -1
    leader: Indices  # the arm that the method would stop on now
    progress: Floats  # toward the method's stopping rule, from 0 to 1
    days_to_wait: Floats  # until every active arm has had the minimum days
    active: Flags  # (..., arms), less the arms that this review retires
    harmed: Flags  # (..., guards, arms)
    cleared: Flags  # (..., guards, arms)
    waiting: Flags  # a stop is held by guardrails
    undecided: Flags  # time ran out with guardrails open: a person decides
    plan: Plan
    look: Look  # at closed windows

    @property
    def chance_best(self) -> Floats:
        """(..., arms), on closed windows."""
        known = np.asarray(self.look.fit.information.any((-2, -1)))[..., None]
        return np.where(known, self.look.contest.chance_best, normalise(self.look.active))

    @property
    def expected_loss(self) -> Floats:
        """(..., arms): what a unit is expected to lose if that arm ships."""
        return self.look.contest.expected_loss


def review(
    plan: Plan,
    cells: Cells,
    days: ArrayLike,
    rng: np.random.Generator,
    draws: int = 10_000,
    *,
    early: Cells | None = None,
    active: ArrayLike | None = None,
    arm_days: ArrayLike | None = None,
    guards: Sequence[Guard] = (),
) -> Review:
    """Weigh the arms and decide.

    Verdicts read `cells`, the closed windows, or an arm that merely converts sooner would win.
    Weights read `early`, which holds open windows too. `active` masks the arms not retired.
    `arm_days` is each arm's time in the test; without it, an arm's first units date it.
    """
    check_number("draws", draws, 1, whole=True)
    method = plan.rules
    fit = estimate(cells).facing(plan.higher_is_better)
    shape = fit.count.shape
    age = np.broadcast_to(np.asarray(days, dtype=float), shape[:-1])
    harmed, cleared = judge(guards, shape, plan.alpha)
    live = np.logical_and(~harmed.any(-2), True if active is None else active)
    live[..., 0] = True

    noise = draw_noise(rng, cells.arms, int(draws))
    # A treatment whose set share is zero is not in the contest, and must not hold it up.
    served = live & ((initial_weights(plan, cells.arms) > 0) | only(fit.control, cells.arms))
    look = open_look = Look(plan, cells, cells, fit, served, age, noise)
    if early is not None:
        open_look = replace(look, cells=early, fit=estimate(early).facing(plan.higher_is_better))
    ages = _arm_days(open_look) if arm_days is None else np.broadcast_to(arm_days, shape)
    youngest = np.where(served, ages, np.inf).min(-1)
    days_to_wait = np.maximum(plan.min_days - youngest, 0) * method.adaptive

    leader, progress = method.choose(look)
    alone = served.sum(-1) == 1
    sound = fit.ready & (look.fewest_units >= FEWEST_UNITS) & (fit.comparable | ~served).all(-1)
    progress = np.where(alone, 1, np.where(sound & (progress > 0), np.minimum(progress, 1), 0.0))
    stopped = (progress >= 1) & (days_to_wait <= 0)
    timed_out = age >= plan.max_days
    fallback = leader * (
        fit.ready & pick(fit.comparable, leader) & ~np.bool(method.falls_back_to_control)
    )
    choice = np.where(stopped, leader, fallback)
    safe = np.asarray(cleared.all(-2))
    held = ~pick(safe, choice)
    waiting = stopped & held & ~timed_out
    stopped &= ~held

    verdict = np.where(timed_out, "inconclusive", "collecting")
    if stopped.any():
        # No page may say "winner" beside an interval that includes zero.
        shown_above_zero = pick(look.contest.belief.interval()[0], leader) > 0
        on_treatment = np.where(
            method.proves(look, leader) & shown_above_zero, "winner", "best_bet"
        )
        verdict = np.where(stopped, np.where(leader == 0, "keep_control", on_treatment), verdict)

    return Review(
        weights=_weights(plan, open_look, ages, leader, waiting, ~pick(safe, leader)),
        verdict=verdict[()],
        arm=np.where((stopped | timed_out) & ~held, choice, -1)[()],
        leader=leader,
        progress=progress,
        days_to_wait=days_to_wait,
        active=live,
        harmed=harmed,
        cleared=cleared,
        waiting=waiting,
        undecided=timed_out & held,
        plan=plan,
        look=look,
    )


def _arm_days(look: Look) -> Floats:
    """Each arm's days since its first units, taking periods to be equally long."""
    periods = look.cells.count.shape[-2]
    seen = look.cells.count > 0
    if periods == 0 or seen[..., 0, :].all():
        return np.broadcast_to(look.days[..., None], look.active.shape)
    first = np.where(look.fit.count > 0, seen.argmax(-2), periods)
    return look.days[..., None] * (1 - (first - first.min(-1, keepdims=True)) / periods)


def _weights(
    plan: Plan, look: Look, ages: Floats, leader: Indices, waiting: Flags, unsettled: Flags
) -> Floats:
    fit, active = look.fit, look.active
    weights = among(plan.rules.weigh(look), active)
    if not plan.rules.adaptive:
        return weights
    weights = np.where(fit.ready[..., None], weights, normalise(active))
    # All that a waiting test still needs is the leader against the control.
    pair = only(leader, fit.arms) | only(fit.control, fit.arms)
    weights = np.where(waiting[..., None], normalise(pair), weights)

    outcomes_due = fit.count * divide(fit.informative, fit.count.sum(-1))[..., None]
    unproven = (ages < FAIR_START_DAYS) | (outcomes_due < INFORMATIVE_OUTCOMES)
    new = ((ages < look.days[..., None]) & unproven) | (fit.count == 0)
    weights = with_floor(weights, active, plan.parameter("floor"))
    return protect(plan, weights, active, new, GUARDED_CONTROL_SHARE * unsettled)
