"""One world's runs, by one player. Every player meets the same effects in the same run."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from experiments.stats import Cells, Personalised, review
from experiments.stats.aggregates.arrays import only
from experiments.stats.aggregates.cells import FIELDS, Floats
from experiments.stats.contexts.gains import Gain
from experiments.stats.simulation.audiences import (
    Audience,
    Run,
    Seen,
    Step,
    next_step,
    personalise_seen,
    play_audience,
)
from experiments.stats.simulation.simulations import DRAWS

from .peers import Player
from .worlds import World


class Ours(NamedTuple):
    cost: float
    verdict: str
    days: int
    claims: set[int]  # the attributes that were said to matter on any night, or named in the end
    differs: bool  # any attribute was said to matter so far, on any night
    is_proved: bool
    shortfall: float  # of what was shipped, against each context's best arm
    gain: Gain | None  # of a shipped rule, as shown
    true_gain: float
    level: float  # of the metric


def costs(world: World, player: Player, runs: int, seed: int) -> Floats:
    return np.array(
        [
            _play(player(audience, rng), audience, rng).daily_cost.sum()
            for audience, rng in _deals(world, runs, seed)
        ]
    )


def play_ours(world: World, runs: int, seed: int) -> list[Ours]:
    """It stops when it would, and what it ships is served for the remaining days."""
    return [_ours(world, audience, rng) for audience, rng in _deals(world, runs, seed)]


def plain_earn(world: World) -> Player:
    """`earn` with no attributes named."""

    def start(audience: Audience, rng: np.random.Generator) -> Callable[[Seen], Step]:
        shape, launched = audience.traffic.truth.shape, audience.traffic.launched

        def decide(seen: Seen) -> Step:
            cells = Cells(*(getattr(seen.cells, name).sum(1) for name in FIELDS))
            result = review(world.plan, cells, seen.days, rng, DRAWS, launched=launched)
            weights = result.weights if result.arm < 0 else only(result.arm, shape[1]) * 1.0
            return Step(np.broadcast_to(weights, shape), str(result.verdict))

        return decide

    return start


def _ours(world: World, audience: Audience, rng: np.random.Generator) -> Ours:
    claims: set[int] = set()
    differ: list[bool] = []
    latest: list[Personalised] = []

    def decide(seen: Seen) -> Step:
        result = personalise_seen(world.plan, audience, seen, rng, DRAWS)
        claims.update(*(one.attributes for one in result.influences if one.matters))
        differ.extend(one.differs for one in result.influences)
        latest[:] = [result]
        return next_step(result)

    run, last = _play(decide, audience, rng), latest[0]
    if run.verdict == "rule":
        claims.update(*(group.values for group in last.rule.groups))
    shortfall = audience.shortfall(run.arms)
    single = min(audience.shortfall(arm) for arm in np.arange(world.arms))
    gain = last.gain if run.verdict == "rule" else None
    outcome = run.daily_cost.sum(), run.verdict, run.days
    said = claims, any(differ), last.is_proved
    return Ours(*outcome, *said, shortfall, gain, single - shortfall, world.base)


def _deals(world: World, runs: int, seed: int) -> Iterator[tuple[Audience, np.random.Generator]]:
    for run in range(runs):
        rng = np.random.default_rng([seed, run, *world.name.encode()])
        yield world.deal(rng), rng


def _play(decide: Callable[[Seen], Step], audience: Audience, rng: np.random.Generator) -> Run:
    arms = audience.traffic.arms
    return play_audience(decide, np.full(arms, 1 / arms), audience, rng)
