"""What each method would do on stated traffic, through the `review` that the nightly job calls."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

import numpy as np

from experiments.errors import BadSetting
from experiments.stats.aggregates.arrays import pick
from experiments.stats.aggregates.times import WEEK, Times
from experiments.stats.decision.guardrails import Guard
from experiments.stats.decision.plans import Plan
from experiments.stats.decision.reviews import Review, review
from experiments.stats.methods.common.weights import rebalance
from experiments.stats.parameters import check_number
from experiments.stats.results import VerdictKind

from .playouts import Playout, Update, play
from .traffic import Traffic

DRAWS = 512
MAX_RUNS = 100_000
# Cells held at once. More runs than fit are played in batches.
BATCH_CELLS = 1 << 18
# The work that an unstated number of runs may take, for each method: see `_work`.
BUDGET = 1_200_000
USUAL_RUNS, FEWEST_RUNS = 200, 10


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """One method's averages over runs. Costs are against always serving the best arm."""

    plan: Plan
    runs: int
    update_days: int
    median_days: float  # to a verdict; a run without one counts as all the traffic's days
    cost: float
    cost_error: float  # the standard error of `cost`
    cost_by_day: tuple[float, ...]  # cumulative; by step, for short traffic
    wrong_choice: float  # the chance of ending on an arm a practical difference or more behind
    verdicts: Mapping[str, float]


def simulate(
    plans: Sequence[Plan],
    traffic: Traffic,
    runs: int | None = None,
    rng: np.random.Generator | None = None,
    progress: Callable[[float], object] = lambda fraction: None,
) -> tuple[Simulation, ...]:
    """Play each plan on the traffic. `progress` gets the fraction that is done.

    With `runs` unstated, a large test gets fewer runs, and then fewer updates, so that the answer
    comes in a few seconds. A stated number of runs is always updated daily.
    """
    update_days = 1
    if runs is None:
        is_shared = any(plan.parts is not None for plan in plans)  # which doubles the work
        runs, update_days = _affordable(traffic, BUDGET / 2 if is_shared else BUDGET)
    check_number("runs", runs, 1, MAX_RUNS, whole=True)
    if len(traffic.truth) > 1:
        raise BadSetting("means", "must be one number for each arm.")
    rng = rng or np.random.default_rng(0)
    # A run holds its cells, and the blocks' matrices over pairs of arms.
    held = traffic.arms * (traffic.steps + 10 * traffic.arms)
    batches = min(math.ceil(runs * held / BATCH_CELLS), int(runs))
    sizes = [len(batch) for batch in np.array_split(np.arange(runs), batches)]
    total, done = len(plans) * len(sizes), 0

    def report(update: Update, result: Review) -> None:
        progress((done + update.days / traffic.days) / total)

    simulations = []
    for plan in plans:
        playouts = []
        for size in sizes:
            playouts.append(play_plan(plan, traffic, size, rng, watch=report, every=update_days))
            done += 1
        simulations.append(_average(plan, playouts, update_days))
    progress(1.0)
    return tuple(simulations)


def play_plan(
    plan: Plan,
    traffic: Traffic,
    runs: int,
    rng: np.random.Generator,
    *,
    guards: Sequence[tuple[Traffic, float]] = (),
    draws: int = DRAWS,
    every: int = 1,
    watch: Callable[[Update, Review], object] = lambda update, result: None,
) -> Playout:
    """Each run's outcome. A guard is a higher-is-better metric's traffic and its tolerance."""

    def look_at(update: Update, steady: bool = False) -> Review:
        tolerances = (tolerance for _, tolerance in guards)
        periods = (update.early or update.cells).count.shape[-2]
        times = Times.filling(periods, update.days, update.arm_days, traffic.launched)
        return review(
            plan,
            update.cells,
            update.days,
            rng,
            draws,
            early=update.early,
            # A first update may come after several days, and must still doubt a novelty.
            times=replace(times, is_pooled=False),
            active=update.active,
            arm_days=update.arm_days,
            guards=list(map(Guard, update.guard_cells, tolerances)),
            steady=steady,
        )

    def decide(update: Update) -> Review:
        # Lasting effects are most of the work, and a textbook method needs them only to end.
        shortcut = plan.rules.textbook and not guards
        result = look_at(update, steady=shortcut)
        if shortcut and (ending := result.verdict != "collecting").any():
            in_full = look_at(update.of_runs(ending))
            result.verdict[ending], result.arm[ending] = in_full.verdict, in_full.arm
        watch(update, result)
        return result

    return play(
        decide,
        partial(rebalance, plan),
        traffic,
        runs,
        rng,
        higher_is_better=plan.higher_is_better,
        guard_traffic=[stream for stream, _ in guards],
        every=every,
    )


def _affordable(traffic: Traffic, budget: float) -> tuple[int, int]:
    """The runs, and the days between updates, that fit the budget."""
    longest = max(WEEK, int(traffic.days) // 8 // WEEK * WEEK)
    for update_days in (1, 2, 3, *range(WEEK, longest + 1, WEEK)):
        runs = budget / _work(traffic, update_days)
        if runs >= FEWEST_RUNS or update_days >= traffic.days:
            break
    return int(np.clip(runs, FEWEST_RUNS, USUAL_RUNS)), update_days


def _work(traffic: Traffic, update_days: int) -> float:
    """About the microseconds that one run takes."""
    updates = math.ceil(traffic.steps / update_days)
    # The weekday block is the largest, and periods of whole weeks have no use for it.
    matrices = traffic.arms**2 * (4.6 if update_days % WEEK else 1.5)
    return updates * (40 + matrices + 0.16 * traffic.arms * updates)


def _average(plan: Plan, playouts: Sequence[Playout], update_days: int) -> Simulation:
    cost, days, verdict, shortfall = (
        np.concatenate([getattr(playout, name) for playout in playouts])
        for name in ("cost", "days", "verdict", "chosen_shortfall")
    )
    if not plan.rules.ends:  # its choice is the arm that has most of the traffic at the end
        shortfall = np.concatenate(
            [pick(one.shortfall, one.weights.argmax(-1)) for one in playouts]
        )
    daily = np.sum([playout.daily_cost.sum(0) for playout in playouts], axis=0) / len(cost)
    return Simulation(
        plan=plan,
        runs=len(cost),
        update_days=update_days,
        median_days=float(np.median(days)),
        cost=float(cost.mean()),
        cost_error=float(cost.std() / math.sqrt(len(cost))),
        cost_by_day=tuple(daily.cumsum().tolist()),
        wrong_choice=float(is_wrong(shortfall, plan.practical_difference).mean()),
        verdicts={kind: float((verdict == kind).mean()) for kind in get_args(VerdictKind)},
    )


def is_wrong(shortfall: np.ndarray, practical_difference: float) -> np.ndarray:
    """A practical difference or more behind, allowing for 0.05 - 0.04 not being 0.01."""
    return shortfall >= practical_difference * (1 - 1e-9)
