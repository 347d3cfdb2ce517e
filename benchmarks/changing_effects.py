"""Cost and errors when an arm's effect changes with time, by novelty or by the weekday."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from experiments.stats import METHODS, Traffic
from experiments.stats.aggregates.arrays import pick
from experiments.stats.aggregates.cells import Flags
from experiments.stats.simulation.playouts import Playout
from experiments.stats.simulation.simulations import is_wrong, play_plan

from . import baselines
from .changing_scenarios import (
    SATURDAY,
    WEEKEND,
    by_weekday,
    changing,
    fading,
    held_out,
    last_tuning,
    more_tuning,
    resisted,
    tuning,
    unkind,
)
from .error_rates import lift_errors
from .rate_tables import Rows, percent, run
from .scenarios import Scenario

Scenarios = Callable[[np.random.Generator, int], list[Scenario]]
# An hourly scenario has 24 times the updates, so it gets this share of the runs.
HOURLY_SHARE = 0.25


def is_false_winner(playout: Playout) -> Flags:
    """Named a winner, though it is no better than the control for good."""
    no_better = pick(playout.shortfall, playout.arm) >= playout.shortfall[:, 0]
    return (playout.verdict == "winner") & no_better


def verdicts(
    scenarios: Scenarios, rng: np.random.Generator, runs: int, archive: Path | None
) -> Rows:
    yield (
        *("scenario", "cost ratio", "`earn`: behind", "false winner", "days"),
        *("`prove`: behind", "false winner", "days"),
    )
    ratios, errors = [], []
    for case in scenarios(rng, runs):
        count = runs if case.traffic.steps_a_day == 1 else max(int(runs * HOURLY_SHARE), 1)
        peer = baselines.play_baseline(baselines.period_weighted, case.traffic, count, rng)
        plays = [play_plan(case.plan(one), case.traffic, count, rng) for one in ("earn", "prove")]
        ratios.append(plays[0].cost.mean() / peer.cost.mean())
        row = [case.name, f"{ratios[-1]:.2f}"]
        for play in plays:
            behind = is_wrong(play.chosen_shortfall, case.practical_difference)
            errors.append((behind.mean(), is_false_winner(play).mean()))
            row += [percent(behind), percent(is_false_winner(play)), f"{np.median(play.days):.0f}"]
        yield row
    earn, prove = ([f"**{rate:.1%}**" for rate in np.max(errors[n::2], 0)] for n in range(2))
    mean = f"**{np.exp(np.log(ratios).mean()):.3f}**"
    yield ("**geometric mean; worst**", mean, *earn, "", *prove, "")


def _traps() -> list[Scenario]:
    weekends = by_weekday(0.2 * WEEKEND, SATURDAY)
    return [
        changing("+30% halving in 2 days, -5%", [-0.05], **fading(0.3, 2)),
        changing("+30% halving in 3 days, equal", [0], **fading(0.3, 3)),
        changing("weekends +20%, from Saturday, equal", [0], **weekends),
    ]


def other_methods(rng: np.random.Generator, runs: int, archive: Path | None) -> Rows:
    methods = [name for name, method in METHODS.items() if method.textbook]
    yield ("false winner; behind", *(f"`{name}`" for name in methods))
    for case in _traps():
        plays = [play_plan(case.plan(name), case.traffic, runs, rng) for name in methods]
        behind = (is_wrong(play.chosen_shortfall, case.practical_difference) for play in plays)
        figures = zip(map(is_false_winner, plays), behind, strict=True)
        yield (case.name, *(f"{percent(false)}; {percent(wrong)}" for false, wrong in figures))


def shown_lift(rng: np.random.Generator, runs: int, archive: Path | None) -> Rows:
    yield ("scenario", "`earn` covers", "overstates (PS)", "`prove` covers", "overstates (PS)")
    for case in _traps():
        earn, prove = (lift_errors(case, method, runs, rng) for method in ("earn", "prove"))
        yield (case.name, *earn, *prove)


def guardrails(rng: np.random.Generator, runs: int, archive: Path | None) -> Rows:
    yield ("what hides the harm", "`earn` ships it", "`prove`", "`fixed`")
    main = changing("", [0.2], units=6_000, practical=0.1, launch_weekday=SATURDAY)
    harmful = Traffic(means=[0.3, 0.29], units_a_day=6_000, launch_weekday=SATURDAY)
    for name, guard in (
        ("+10% halving in 3 days", replace(harmful, **fading(0.1, 3))),
        ("+30% halving in 1 day", replace(harmful, **fading(0.3, 1))),
        ("weekends +15%", replace(harmful, **by_weekday(0.15 * WEEKEND, SATURDAY))),
    ):
        plays = (
            play_plan(main.plan(method), main.traffic, runs, rng, guards=[(guard, 0.01)])
            for method in ("earn", "prove", "fixed")
        )
        yield (name, *(percent(play.arm == 1) for play in plays))


if __name__ == "__main__":
    sets = {
        "tuning": tuning,
        "more-tuning": more_tuning,
        "last-tuning": last_tuning,
        "held-out": held_out,
        "resisted": resisted,
        "unkind": unkind,
    }
    tables = {name: partial(verdicts, scenarios) for name, scenarios in sets.items()}
    run(__doc__, tables | {one.__name__: one for one in (other_methods, shown_lift, guardrails)})
