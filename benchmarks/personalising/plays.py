"""One world's runs, by one player. Every player meets the same effects in the same run."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from experiments.stats import Cells, Personalised, review
from experiments.stats.aggregates.arrays import only
from experiments.stats.aggregates.cells import FIELDS, Floats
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
    run: Run
    claims: set[int]  # the attributes that were said to matter, on any night
    last: Personalised
    audience: Audience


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
    latest: list[Personalised] = []

    def decide(seen: Seen) -> Step:
        result = personalise_seen(world.plan, audience, seen, rng, DRAWS)
        claims.update(*(one.attributes for one in result.influences if one.matters))
        latest[:] = [result]
        return next_step(result)

    return Ours(_play(decide, audience, rng), claims, latest[0], audience)


def _deals(world: World, runs: int, seed: int) -> Iterator[tuple[Audience, np.random.Generator]]:
    for run in range(runs):
        rng = np.random.default_rng([seed, run, *world.name.encode()])
        yield world.deal(rng), rng


def _play(decide: Callable[[Seen], Step], audience: Audience, rng: np.random.Generator) -> Run:
    arms = audience.traffic.arms
    return play_audience(decide, np.full(arms, 1 / arms), audience, rng)
