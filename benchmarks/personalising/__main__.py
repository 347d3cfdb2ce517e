"""What personalising costs beside other contextual bandits, and how far its claims hold."""

import time
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from experiments.stats import Cells, personalise

from .. import rate_tables
from ..rate_tables import Rows, percent
from . import peers, plays, worlds
from .worlds import World

# The best on the tuning worlds, of widths from 0.25 to 2 and ridges from 100 to 10,000.
LINEAR = (peers.linear(True, 0.25, 300), peers.linear(False, 0.5, 300))
# The run's `--runs` is shared out: these worlds are played one run at a time.
RUNS_SHARE, ALIKE_RUNS_SHARE = 0.03, 0.06
WABBIT_OPTIONS, WABBIT_RUNS = ("", "--squarecb"), 2
MATTER = {
    "tuning": worlds.TUNING,
    "held-out": worlds.HELD_OUT,
    "fresh": worlds.FRESH,
    "unkind": worlds.UNKIND,
}
ALIKE = {
    "tuning-alike": worlds.TUNING_ALIKE,
    "held-out-alike": worlds.HELD_OUT_ALIKE,
    "fresh-alike": worlds.FRESH_ALIKE,
    "unkind-alike": worlds.UNKIND_ALIKE,
}


def costs(
    chosen: Sequence[World], rng: np.random.Generator, runs: int, archive: Path | None
) -> Rows:
    """Costs are shares of the tree's. A gain's error is a share of the true gain.

    The gain kept is that of what shipped, as a share of the most that any rule could gain.
    """
    runs, seed = max(round(runs * RUNS_SHARE), 1), int(rng.integers(2**32))
    yield (
        *("world", "tree's cost", "LinTS", "LinUCB", "Manyarm", "of the better linear"),
        *("ships a rule", "proved", "gain kept", "gain's bias", "range covers"),
    )
    ratios, everyone = [], []
    for world in chosen:
        tree, *linear = (
            plays.costs(world, one, runs, seed).mean() for one in (peers.tree, *LINEAR)
        )
        ours = plays.play_ours(world, runs, seed)
        cost = np.mean([run.cost for run in ours])
        ratios.append([*(np.array([*linear, cost]) / tree), cost / min(linear)])
        everyone += ours
        yield (world.name, f"{tree:,.0f}", *(f"{one:.2f}" for one in ratios[-1]), *_rules(ours))
    means = np.exp(np.log(ratios).mean(0))
    yield ("**all**", "", *(f"**{mean:.3f}**" for mean in means), *_rules(everyone))


def _rules(ours: Sequence[plays.Ours]) -> tuple[str, ...]:
    shipped = np.array([run.verdict == "rule" for run in ours])
    shares = f"{shipped.mean():.0%}", f"{(shipped & [run.is_proved for run in ours]).mean():.0%}"
    gained, missed = np.sum(
        [np.array([run.true_gain, run.shortfall]) / run.level for run in ours], 0
    )
    kept = f"{gained / (gained + missed):.0%}" if gained + missed else ""
    if not shipped.any():
        return (*shares, kept, "", "")
    shown, low, high, true = np.transpose(
        [
            np.array([run.gain.lift, *run.gain.interval, run.true_gain]) / run.level
            for run in ours
            if run.gain
        ]
    )
    covers = (low <= true) & (true <= high)
    return (*shares, kept, f"{shown.sum() / true.sum() - 1:+.0%}", f"{covers.mean():.0%}")


def alike(
    chosen: Sequence[World], rng: np.random.Generator, runs: int, archive: Path | None
) -> Rows:
    """Worlds in which no attribute has a lasting effect on which arm is best."""
    runs, seed = max(round(runs * ALIKE_RUNS_SHARE), 1), int(rng.integers(2**32))
    yield (
        *("world", "plain `earn`'s cost", "personalised, of that"),
        *("false claims", "matters so far", "median days"),
    )
    ratios, claims, differ = [], [], []
    for world in chosen:
        plain = plays.costs(world, plays.plain_earn(world), runs, seed).mean()
        ours = plays.play_ours(world, runs, seed)
        ratios.append(np.mean([run.cost for run in ours]) / plain)
        claims.append(np.array([bool(run.claims) for run in ours]))
        differ.append(np.array([run.differs for run in ours]))
        days = np.median([run.days for run in ours])
        said = percent(claims[-1]), percent(differ[-1])
        yield (world.name, f"{plain:,.0f}", f"{ratios[-1]:.2f}", *said, f"{days:.0f}")
    mean = np.exp(np.log(ratios).mean())
    overall = (f"**{percent(np.array(flags))}**" for flags in (claims, differ))
    yield ("**all**", "", f"**{mean:.3f}**", *overall, "")


def wabbit(rng: np.random.Generator, runs: int, archive: Path | None) -> Rows:
    """Costs as shares of the tree's on the same runs. It is slow, so runs are few."""
    yield ("world", "Vowpal Wabbit", "with SquareCB", "Manyarm")
    if find_spec("vowpalwabbit") is None:
        yield ("not installed: `pip install vowpalwabbit`", "", "", "")
        return
    seed, ratios = int(rng.integers(2**32)), []
    for world in worlds.HELD_OUT[:3]:
        players = (peers.tree, *map(peers.vowpal_wabbit, WABBIT_OPTIONS))
        tree, *theirs = (plays.costs(world, one, WABBIT_RUNS, seed).mean() for one in players)
        ours = np.mean([run.cost for run in plays.play_ours(world, WABBIT_RUNS, seed)])
        ratios.append(np.array([*theirs, ours]) / tree)
        yield (world.name, *(f"{ratio:.2f}" for ratio in ratios[-1]))
    yield ("**all**", *(f"**{mean:.2f}**" for mean in np.exp(np.log(ratios).mean(0))))


def speed(rng: np.random.Generator, runs: int, archive: Path | None) -> Rows:
    """A last update of 1,000 contexts and 10 arms, after 56 days, with every figure read."""
    yield ("values of each attribute", "seconds", "with open windows")
    for values in ((10, 10, 10), (50, 5, 2, 2), (5, 5, 5, 4, 2), (1_000,)):
        lasting = {(index,): 0.1 for index in range(len(values))}
        world = World("", values, 10, 200_000, 56, 0.05, lasting)
        audience = world.deal(rng)
        shares = np.repeat(audience.daily_shares / world.arms, world.arms, -1)
        count = rng.multinomial(world.units, shares).reshape(world.days, -1, world.arms)
        hits = rng.binomial(count, audience.traffic.truth)
        cells, seconds = Cells(count, hits, hits, hits), []
        for early in (None, cells):
            began = time.process_time()
            result = personalise(world.plan, cells, audience.contexts, world.days, rng, early=early)
            assert result.rule.groups
            seconds.append(time.process_time() - began)
        yield (" × ".join(map(str, values)), *(f"{one:.2f}" for one in seconds))


if __name__ == "__main__":
    tables = {name: partial(costs, chosen) for name, chosen in MATTER.items()}
    tables |= {name: partial(alike, chosen) for name, chosen in ALIKE.items()}
    rate_tables.run(__doc__, {**tables, "wabbit": wabbit, "speed": speed})
