"""Cost and errors when arms share parts, beside the same arms taken as unrelated."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

import numpy as np

from experiments.stats import Plan, review, summarise
from experiments.stats.aggregates.arrays import normalise
from experiments.stats.aggregates.parts import Parts
from experiments.stats.results import Observed
from experiments.stats.simulation.playouts import Playout, Update
from experiments.stats.simulation.simulations import DRAWS, is_wrong, play_plan
from experiments.stats.summary.factor_effects import with_factors

from .changing_effects import is_false_winner
from .factor_worlds import World, held_out, tuning, unkind
from .rate_tables import Rows, percent, run

Worlds = Callable[[np.random.Generator, int], list[World]]
# A world gets the stated runs times this, over its arms: a run of many arms is slow, and steady.
ARMS_FOR_ALL_RUNS = 2.4
ARMS_AT_ONCE = 600
SHOWN_ON_DAY = 14
SHOWN_IN = (
    *("3x3x2, nearly additive", "a number in 16 steps", "3x3x2, no structure", "all equal"),
    *("changes that clash", "a spike on the curve", "an option is new, and 6% worse"),
)


def play_world(world: World, plan: Plan, runs: int, rng: np.random.Generator) -> Playout:
    """The world's first `runs` draws, a few at a time."""
    truth = np.broadcast_to(world.traffic.truth[:runs], (runs, len(world.parts)))
    batches = np.array_split(truth, min(-(-truth.size // ARMS_AT_ONCE), runs))
    plays = [
        play_plan(plan, replace(world.traffic, means=rows), len(rows), rng) for rows in batches
    ]
    return Playout(
        *(
            np.concatenate([getattr(play, field.name) for play in plays])
            for field in fields(Playout)
        )
    )


def runs_for(world: World, runs: int) -> int:
    return max(round(runs * ARMS_FOR_ALL_RUNS / len(world.parts)), 2)


def ratio_with_error(ours: Playout, theirs: Playout) -> str:
    """Both played the same draws, so the standard error is that of paired runs."""
    ratio = ours.cost.mean() / theirs.cost.mean()
    error = (ours.cost - ratio * theirs.cost).std() / theirs.cost.mean() / len(ours.cost) ** 0.5
    return f"{ratio:.2f} ± {error:.2f}"


def costs(worlds: Worlds, rng: np.random.Generator, runs: int, archive: Path | None) -> Rows:
    yield (
        *("world", "runs", "unrelated", "factors", "ratio", "at most"),
        *("ends behind: unrelated", "factors", "stops early: unrelated", "factors"),
    )
    for world in worlds(rng, runs):
        count = runs_for(world, runs)
        plays = [
            play_world(world, world.plan("earn", parts=parts), count, rng)
            for parts in (None, world.parts)
        ]
        yield (
            *(world.name, str(count), *(f"{play.cost.mean():,.0f}" for play in plays)),
            *(ratio_with_error(*plays[::-1]), str(world.target or "")),
            *(percent(is_wrong(one.chosen_shortfall, world.practical_difference)) for one in plays),
            *(percent(play.verdict != "inconclusive") for play in plays),
        )


def same_floor(rng: np.random.Generator, runs: int, archive: Path | None) -> Rows:
    """Part of the saving is the lower floor that combinations have. This leaves that out."""
    yield ("world", "runs", "ratio, when unrelated arms have the same floor")
    for world in tuning(rng, runs)[:4:3]:
        count, shared = runs_for(world, runs), world.plan("earn", parts=world.parts)
        unrelated = world.plan("earn", parameters={"floor": shared.parameter("floor")})
        plays = (play_world(world, plan, count, rng) for plan in (shared, unrelated))
        yield (world.name, str(count), ratio_with_error(*plays))


def options_shown(rng: np.random.Generator, runs: int, archive: Path | None) -> Rows:
    """What the results page says of the options after two weeks of `earn`."""
    yield ("world", "options' ranges hold the truth", "an interaction is named")
    worlds = {world.name: world for world in (*tuning(rng, runs), *unkind(rng, runs))}
    for name in SHOWN_IN:
        found = [_shown(worlds[name], run, rng) for run in range(runs_for(worlds[name], runs))]
        yield (name, *(percent(np.hstack(flags)) for flags in zip(*found, strict=True)))


def _shown(world: World, run: int, rng: np.random.Generator) -> tuple[list[bool], bool]:
    truth, parts = world.traffic.truth[run % len(world.traffic.truth)], Parts.of(world.parts)
    plan = replace(world.plan("earn", parts=world.parts), min_days=SHOWN_ON_DAY)
    traffic = replace(world.traffic, means=truth, days=SHOWN_ON_DAY)
    updates: list[Update] = []
    play_plan(plan, traffic, 1, rng, watch=lambda update, _: updates.append(update))
    cells, arms = updates[-1].cells[0], [Observed(key=str(one), name="") for one in world.parts]
    latest = review(plan, cells, SHOWN_ON_DAY, rng, DRAWS, launched=traffic.launched)
    results = summarise(plan, latest, cells, arms=arms, days=SHOWN_ON_DAY, held="no forecast")
    results = with_factors(results, latest, [""] * len(parts.options))
    holds = []
    for index, factor in enumerate(results.factors):
        means = normalise(parts.members(index)) @ truth
        for row, lift in zip(factor.options, means - means[0], strict=True):
            if row.lift_interval:
                holds.append(row.lift_interval[0] <= lift <= row.lift_interval[1])
    return holds, bool(results.interactions)


def errors(rng: np.random.Generator, runs: int, archive: Path | None) -> Rows:
    figures = ("stops early", "stops behind", "ends behind", "false winner")
    yield ("world", *(f"`earn`: {figures[0]}", *figures[1:]), f"`prove`: {figures[1]}", figures[3])
    for world in unkind(rng, runs):
        earn, prove = (
            _errors(world, method, runs_for(world, runs), rng) for method in ("earn", "prove")
        )
        yield (world.name, *earn, *prove[1::2])


def _errors(world: World, method: str, runs: int, rng: np.random.Generator) -> list[str]:
    play = play_world(world, world.plan(method, parts=world.parts), runs, rng)
    stopped = play.verdict != "inconclusive"
    behind = is_wrong(play.chosen_shortfall, world.practical_difference)
    return [percent(flags) for flags in (stopped, stopped & behind, behind, is_false_winner(play))]


if __name__ == "__main__":
    tables = {"tuning": partial(costs, tuning), "held-out": partial(costs, held_out)}
    run(__doc__, tables | {"same-floor": same_floor, "shown": options_shown, "unkind": errors})
