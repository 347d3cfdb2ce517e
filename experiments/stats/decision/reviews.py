"""One update: the next weights and the verdict. The nightly job and the simulator both call it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
from numpy.typing import ArrayLike, NDArray

from experiments.durations import own_day
from experiments.errors import BadSetting
from experiments.stats.aggregates.arrays import divide, normalise, only, pick
from experiments.stats.aggregates.cells import Cells, Flags, Floats, Indices
from experiments.stats.aggregates.times import Times
from experiments.stats.always_on.falls import UNKNOWN_LATENESS, Lateness
from experiments.stats.estimation.changes import Changes, traffic_by_weekday
from experiments.stats.estimation.estimates import INFORMATIVE_OUTCOMES, estimate
from experiments.stats.estimation.posteriors import draw_noise
from experiments.stats.methods.always_on import MovingLook
from experiments.stats.methods.common.looks import Look
from experiments.stats.methods.common.weights import (
    GUARDED_CONTROL_SHARE,
    among,
    initial_weights,
    protect,
    with_floor,
)
from experiments.stats.parameters import check_number

from .coverage import days_covered, open_days
from .endless import judge_lately, look_at_now, served_weights
from .guardrails import Guard, judge
from .plans import Plan

FEWEST_UNITS = 5


@dataclass(frozen=True, kw_only=True)
class Review:
    """Arrays over the leading axes (...), with a last axis of arms where noted."""

    weights: Floats  # (..., arms)
    verdict: NDArray[np.str_]
    arm: Indices  # the arm to serve, or -1
    leader: Indices  # the arm that the method would stop on now
    progress: Floats  # toward the method's stopping rule, from 0 to 1
    is_sound: Flags  # there are enough units and outcomes for any stop
    days_to_wait: Floats  # for every active arm's minimum days, or for `fixed` to end a week
    active: Flags  # (..., arms), less the arms that this review retires
    harmed: Flags  # (..., guards, arms)
    cleared: Flags  # (..., guards, arms)
    waiting: Flags  # a stop is held by guardrails
    undecided: Flags  # time ran out with guardrails open: a person decides
    plan: Plan
    look: Look  # at closed windows
    open_look: Look  # at open ones too

    @property
    def chance_best(self) -> Floats:
        """(..., arms), on closed windows."""
        return self.look.chance_best

    @property
    def expected_loss(self) -> Floats:
        """(..., arms): what a unit is expected to lose if that arm ships."""
        return self.look.expected_loss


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
    launched: datetime | None = None,
    times: Times | None = None,
    steady: bool = False,
    lateness: Lateness = UNKNOWN_LATENESS,
) -> Review:
    """Weigh the arms and decide, on their lasting effects.

    Verdicts read `cells`, the closed windows, or an arm that merely converts sooner would win.
    Weights read `early`, which holds open windows too. `active` masks the arms not retired.
    `arm_days` is each arm's time in the test; without it, an arm's first units date it.
    Periods are equally long and fill `days`, from the moment `launched`, unless `times` says
    when each one ran. `steady` takes it on trust that effects do not change with time.
    `lateness` lets `always_on` tell a change from outcomes that are yet to come.
    """
    check_number("draws", draws, 1, whole=True)
    if plan.parts is not None and len(plan.parts) != cells.arms:
        raise BadSetting("parts", f"must list {cells.arms} arms' options, not {len(plan.parts)}.")
    method = plan.rules
    if not method.ends:
        seen = look_at_now(plan, cells, early, days, times, active, rng, int(draws), lateness)
        return review_without_end(plan, seen, guards)
    fit = estimate(cells).facing(plan.higher_is_better)
    shape = fit.count.shape
    age = np.broadcast_to(np.asarray(days, dtype=float), shape[:-1])
    enrolled = (early or cells).count
    ages = arm_ages(enrolled, days, arm_days)
    times = times or Times.filling(enrolled.shape[-2], days, ages, launched)
    if not cells.count.shape[-2] <= enrolled.shape[-2] == times.periods:
        raise ValueError("early must have every period of cells, and times every period of both.")
    ages = np.broadcast_to(ages, shape)
    closed_days = age - open_days(cells.count, enrolled, times)
    covers = np.zeros(()) if steady else days_covered(plan, age, closed_days, enrolled, times)
    changes = Changes(times, traffic_by_weekday(times, enrolled), covers)
    guards = [timed(guard, cells.count.shape[-2], times, days, ages, launched) for guard in guards]
    harmed, cleared = judge(guards, changes, shape, plan.alpha)
    live = np.logical_and(~harmed.any(-2), True if active is None else active)
    live[..., 0] = True

    noise = draw_noise(rng, cells.arms, int(draws))
    # A treatment whose set share is zero is not in the contest, and must not hold it up.
    served = live & ((initial_weights(plan, cells.arms) > 0) | only(fit.control, cells.arms))
    look = open_look = Look(plan, cells, cells, fit, changes, served, age, ages, closed_days, noise)
    if early is not None:
        open_look = replace(look, cells=early, fit=estimate(early).facing(plan.higher_is_better))
    # With every treatment retired, more days could show nothing.
    days_to_wait = np.where(live.sum(-1) == 1, 0.0, method.days_to_wait(look))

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
        is_winner = method.proves(look, leader) & look.has_shown_a_gain(leader)
        on_treatment = np.where(is_winner, "winner", "best_bet")
        verdict = np.where(stopped, np.where(leader == 0, "keep_control", on_treatment), verdict)

    steering = open_look if plan.steers_early else look
    weights = method.weigh(steering)
    return Review(
        weights=safeguard(weights, steering, leader, waiting, ~pick(safe, leader)),
        verdict=verdict[()],
        arm=np.where((stopped | timed_out) & ~held, choice, -1)[()],
        leader=leader,
        progress=progress,
        is_sound=sound,
        days_to_wait=days_to_wait,
        active=live,
        harmed=harmed,
        cleared=cleared,
        waiting=waiting,
        undecided=timed_out & held,
        plan=plan,
        look=look,
        open_look=open_look,
    )


def review_without_end(plan: Plan, look: MovingLook, guards: Sequence[Guard]) -> Review:
    memory, no = look.memory, np.zeros(look.days.shape, dtype=bool)
    harmed, cleared = judge_lately(guards, look)
    look = replace(look, active=look.active & ~harmed.any(-2))
    leader, progress = plan.rules.choose(look)
    return Review(
        weights=served_weights(plan.rules.weigh(look), look, leader, cleared),
        verdict=np.full(no.shape, "collecting")[()],
        arm=np.full(no.shape, -1)[()],
        leader=memory.columns[leader],
        progress=progress,
        is_sound=no,
        days_to_wait=np.zeros(no.shape),
        active=memory.widened(look.active),
        harmed=memory.widened(harmed),
        cleared=memory.widened(cleared),
        waiting=no,
        undecided=no,
        plan=plan,
        look=look,
        open_look=look,
    )


def arm_ages(count: Floats, days: ArrayLike, arm_days: ArrayLike | None) -> Floats:
    """As given, or else each arm's days since its first units, over equally long periods."""
    if arm_days is not None:
        return np.asarray(arm_days, dtype=float)
    *_, periods, arms = count.shape
    span, seen = np.asarray(days, dtype=float)[..., None], count > 0
    if periods == 0 or seen[..., 0, :].all():
        return span * np.ones(arms)
    first = np.where(seen.any(-2), seen.argmax(-2), periods)
    return span * (1 - (first - first.min(-1, keepdims=True)) / periods)


def timed(
    guard: Guard,
    metric_periods: int,
    times: Times,
    days: ArrayLike,
    ages: Floats,
    launched: datetime | None,
    axis: int = -2,
) -> Guard:
    """A guardrail shares the metric's times, unless it has other periods along this axis."""
    periods = guard.cells.count.shape[axis]
    if guard.times is None and periods != metric_periods:
        times = Times.filling(periods, days, ages, launched)
    return replace(guard, times=guard.times or times)


def safeguard(
    weights: Floats, look: Look, leader: Indices, waiting: Flags, unsettled: Flags
) -> Floats:
    """A method's raw weights, with floors, fair starts and the control's share.

    `unsettled` says that the leader's guardrails are open, and `waiting` that they hold its stop.
    """
    plan, fit, active = look.plan, look.fit, np.broadcast_to(look.active, weights.shape)
    weights = among(weights, active)
    if not plan.adaptive:
        return weights
    weights = np.where(fit.ready[..., None], weights, normalise(active))
    # All that a waiting test still needs is the leader against the control.
    pair = only(leader, fit.arms) | only(fit.control, fit.arms)
    weights = np.where(waiting[..., None], normalise(pair), weights)

    outcomes_due = fit.count * divide(fit.informative, fit.count.sum(-1))[..., None]
    ages = look.arm_days
    unproven = (ages < own_day(plan.max_days)) | (outcomes_due < INFORMATIVE_OUTCOMES)
    new = ((ages < look.days[..., None]) & unproven) | (fit.count == 0)
    weights = with_floor(weights, active, plan.parameter("floor"))
    return protect(plan, weights, active, new, GUARDED_CONTROL_SHARE * unsettled)
