"""How often verdicts are wrong, how soon `prove` decides, and whether the shown lift is honest."""

import math
from pathlib import Path

import numpy as np

from experiments.stats import METHODS, Review, sample_size
from experiments.stats.aggregates.arrays import pick
from experiments.stats.estimation.lifts import shown_lifts
from experiments.stats.simulation.playouts import Update
from experiments.stats.simulation.simulations import is_wrong, play_plan

from . import baselines
from .rate_tables import Rows, percent, run
from .scenarios import Scenario, orders, reference, scenario

DRIFT = {"spike": 1.8, "weekly_wave": 0.25, "growth": 1.5}


def false_winners(rng: np.random.Generator, runs: int, archive: Path | None) -> Rows:
    yield ("equal arms", *(f"`{method}`" for method in METHODS), "textbook")
    for case in (
        scenario("2, for 90 days", [0.05] * 2, 3_000, 90, 0.005),
        scenario("5", [0.05] * 5, 8_000, 56, 0.005),
        scenario("10", [0.05] * 10, 20_000, 56, 0.005),
        scenario("2, spike, wave and growth", [0.05] * 2, 3_000, 56, 0.005, **DRIFT),
        scenario("3, rare (0.1%)", [0.001] * 3, 3_000, 56, 0.0005),
        scenario("3, orders with sigma 1.5", [0.04] * 3, 10_000, 56, 0.008, **orders(0.04, 1.5)),
        scenario("2, 7-day window", [0.05] * 2, 3_000, 56, 0.005, delay=7),
    ):
        playouts = [play_plan(case.plan(method), case.traffic, runs, rng) for method in METHODS]
        textbook = baselines.play_baseline(baselines.pooled, case.traffic, runs, rng, stop_at=0.95)
        yield (case.name, *(percent(play.verdict == "winner") for play in [*playouts, textbook]))


def wrong_stops(rng: np.random.Generator, runs: int, archive: Path | None) -> Rows:
    yield ("one arm PS ahead", "`earn`", "`prove`", "textbook", "`earn`, with time-outs")
    for case in (
        scenario("4% and 5%, 100 a day", [0.04, 0.05], 100, 223, 0.01),
        scenario("5% and 5.25%, 1,000 a day", [0.05, 0.0525], 1_000, 120, 0.0025),
        scenario("the same, 10,000 a day", [0.05, 0.0525], 10_000, 120, 0.0025),
        scenario("the same, the control ahead", [0.0525, 0.05], 10_000, 120, 0.0025),
        scenario("the same, growing by a fifth", [0.05, 0.0525], 3_000, 90, 0.0025, growth=1.2),
        scenario("one of 5", [0.05] * 4 + [0.055], 5_000, 56, 0.005),
        scenario("one of 10", [0.05] * 9 + [0.055], 10_000, 56, 0.005),
        scenario("one of 3, drift", [0.05, 0.05, 0.055], 2_000, 56, 0.005, **DRIFT),
        scenario("one of 3, orders", [0.04, 0.04, 0.048], 6_000, 56, 0.008, **orders(0.04, 1.5)),
    ):
        earn, prove = (
            play_plan(case.plan(method), case.traffic, runs, rng) for method in ("earn", "prove")
        )
        textbook = baselines.play_baseline(baselines.pooled, case.traffic, runs, rng, stop_at=0.95)
        stops = [
            is_wrong(play.chosen_shortfall, case.practical_difference)
            & (play.verdict != "inconclusive")
            for play in (earn, prove, textbook)
        ]
        ends = is_wrong(earn.chosen_shortfall, case.practical_difference)
        yield (case.name, *map(percent, stops), percent(ends))


def days_to_proof(rng: np.random.Generator, runs: int, archive: Path | None) -> Rows:
    yield ("arms, one PS ahead", "`prove`, median days", "fixed horizon, 95% power", "ratio")
    for arms, units in ((2, 1_500), (3, 2_500), (5, 5_000), (10, 10_000)):
        case = scenario("", [0.05] * (arms - 1) + [0.055], units, 150, 0.005)
        days = np.median(play_plan(case.plan("prove"), case.traffic, runs, rng).days)
        sd = math.sqrt((0.05 * 0.95 + 0.055 * 0.945) / 2)
        fixed = arms * sample_size(0.005, sd, arms, power=0.95) / units
        yield (f"{arms}, {units:,} a day", f"{days:g}", f"{fixed:.0f}", f"{days / fixed:.2f}")


def lift_errors(case: Scenario, method: str, runs: int, rng: np.random.Generator) -> list[str]:
    """The leading treatment's coverage and its mean overstatement, at each run's verdict."""
    means = np.broadcast_to(case.traffic.truth, (runs, case.traffic.arms))
    truth = means - means[:, :1]
    covered, excess = np.zeros((2, runs))

    def watch(update: Update, result: Review) -> None:
        over = result.verdict != "collecting"
        if over.any():
            leader = 1 + result.look.contest.belief.mean[:, 1:].argmax(-1)
            shown = shown_lifts(result.look.lasting)
            lift, low, high, true = (
                pick(row, leader)[over] for row in (*shown, truth[update.runs])
            )
            covered[update.runs[over]] = (low <= true) & (true <= high)
            excess[update.runs[over]] = (lift - true) / case.practical_difference

    play_plan(case.plan(method), case.traffic, runs, rng, watch=watch)
    return [percent(covered), f"{excess.mean():+.2f}"]


def shown_lift(rng: np.random.Generator, runs: int, archive: Path | None) -> Rows:
    yield ("scenario", "`earn` covers", "overstates (PS)", "`prove` covers", "overstates (PS)")
    for case in reference(rng, runs, archive):
        if len(case.traffic.truth) > 1 and (case.traffic.drift == 1).all():
            earn, prove = (lift_errors(case, method, runs, rng) for method in ("earn", "prove"))
            yield (case.name, *earn, *prove)


def guardrails(rng: np.random.Generator, runs: int, archive: Path | None) -> Rows:
    yield ("guardrail", "method", "harmful arm shipped", "harmless arm retired", "harmless shipped")
    main = scenario("", [0.05, 0.05, 0.06], 6_000, 56, 0.005).traffic
    for name, level, tolerance, traffic in (
        ("a 30% rate, tolerance 1 point", 0.3, 0.01, {}),
        ("the same, 0.3 points", 0.3, 0.003, {}),
        ("orders with sigma 1.5, tolerance 10%", 0.04, 0.004, orders(0.04, 1.5)),
    ):
        for method in ("earn", "prove", "fixed"):
            plan = Scenario("", main, 0.005).plan(method)
            guards = (
                scenario("", [level, level, level - harm], 6_000, 56, tolerance, **traffic).traffic
                for harm in (2 * tolerance, 0)
            )
            harmful, harmless = (
                play_plan(plan, main, runs, rng, guards=[(guard, tolerance)]) for guard in guards
            )
            rates = (harmful.arm == 2, ~harmless.active.all(-1), harmless.arm == 2)
            yield (name, f"`{method}`", *map(percent, rates))


def late_arms(rng: np.random.Generator, runs: int, archive: Path | None) -> Rows:
    yield ("added on day 10, under drift", *(f"`{method}`" for method in METHODS))
    for name, late, counted in (
        ("equal arms: `winner`", 0.05, lambda play: play.verdict == "winner"),
        ("2 PS better: chosen", 0.06, lambda play: play.arm == 2),
    ):
        case = scenario(name, [0.05, 0.05, late], 4_000, 56, 0.005, start_days=[0, 0, 10], **DRIFT)
        plays = (play_plan(case.plan(method), case.traffic, runs, rng) for method in METHODS)
        yield (name, *(percent(counted(play)) for play in plays))


if __name__ == "__main__":
    tables = (false_winners, wrong_stops, days_to_proof, shown_lift, guardrails, late_arms)
    run(__doc__, {table.__name__: table for table in tables})
