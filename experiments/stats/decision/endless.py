"""What one update does to a test that never ends."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from experiments.stats.aggregates.arrays import normalise, only, pick
from experiments.stats.aggregates.cells import Cells, Flags, Floats, Indices
from experiments.stats.aggregates.times import Times
from experiments.stats.always_on.falls import Lateness
from experiments.stats.always_on.memory import MOST_ROWS, Memory
from experiments.stats.estimation.changes import Changes
from experiments.stats.estimation.estimates import estimate
from experiments.stats.estimation.posteriors import draw_noise
from experiments.stats.methods.always_on import MovingLook
from experiments.stats.methods.common.weights import GUARDED_CONTROL_SHARE, among, protect

from .guardrails import Guard, judge
from .plans import Plan


def look_at_now(
    plan: Plan,
    cells: Cells,
    early: Cells | None,
    days: ArrayLike,
    times: Times | None,
    active: ArrayLike | None,
    rng: np.random.Generator,
    draws: int,
    lateness: Lateness,
) -> MovingLook:
    enrolled = early or cells
    times = times or Times.filling(enrolled.count.shape[-2], days, np.zeros(1))
    if not cells.count.shape[-2] <= enrolled.count.shape[-2] == times.periods:
        raise ValueError("early must have every period of cells, and times every period of both.")
    if not plan.steers_early:
        units = cells.count.sum((*range(cells.count.ndim - 2), -1))
        rows = len(np.trim_zeros(units, "b"))
        enrolled = cells = cells[..., :rows, :]
        early, times = (
            None,
            replace(times, start=times.start[..., :rows], length=times.length[..., :rows]),
        )
    memory = Memory.of(enrolled.count, active, cells.count.shape[-2])
    closed = memory.cells(cells)
    recent = memory.cells(early) if early else closed
    fit = estimate(recent).facing(plan.higher_is_better)
    age = np.broadcast_to(np.asarray(days, dtype=float), fit.level.shape)
    return MovingLook(
        plan,
        recent,
        closed,
        fit,
        _steady(memory.times(times)),
        memory.active[..., memory.columns],
        age,
        np.broadcast_to(age[..., None], fit.count.shape),
        age,
        draw_noise(rng, recent.arms, draws),
        memory,
        lateness,
    )


def judge_lately(guards: Sequence[Guard], look: MovingLook) -> tuple[Flags, Flags]:
    """As `judge`, against the first live arm."""
    recent = []
    for guard in guards:
        if guard.cells.arms != look.memory.active.shape[-1]:
            raise ValueError("A guardrail must have the metric's arms.")
        rows = guard.cells.count.shape[-2]
        first_row = look.memory.first_row if guard.times is None else 0
        memory = replace(look.memory, first_row=min(first_row, max(rows - MOST_ROWS, 0)))
        times = memory.times(Times.filling(rows, look.days, np.zeros(1)))
        recent.append(replace(guard, cells=memory.cells(guard.cells), times=times))
    return judge(recent, look.changes, look.active.shape, look.plan.alpha)


def served_weights(raw: Floats, look: MovingLook, leader: Indices, cleared: Flags) -> Floats:
    """With the floor and the control's share. A new arm is owed nothing beyond the floor."""
    active = np.broadcast_to(look.active, raw.shape)
    weights = np.where(look.fit.ready[..., None], among(raw, active), normalise(active))
    safe = np.broadcast_to(cleared.all(-2) | only(look.fit.control, look.fit.arms), raw.shape)
    guarded = GUARDED_CONTROL_SHARE * ~pick(safe, leader)
    return look.memory.widened(protect(look.plan, weights, active, np.zeros_like(active), guarded))


def _steady(times: Times) -> Changes:
    return Changes(times, np.full(7, 1 / 7), np.zeros(()))
