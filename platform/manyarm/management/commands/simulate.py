import json
import math
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from django.core.management.base import BaseCommand, CommandError
from tqdm import tqdm

from experiments.errors import BadSetting
from experiments.stats import ALL_METHODS, METHODS, Plan, Simulation, Traffic, simulate
from experiments.stats.aggregates.cells import Floats
from experiments.stats.aggregates.parts import Option, Parts
from experiments.stats.parameters import check_number
from experiments.stats.simulation.option_gains import option_gains
from experiments.stats.simulation.traffic import KINDS, MAX_ARMS, WEEKEND
from manyarm.management.simulated_groups import audience_of, simulate_groups

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#009e73", "#0072b2", "#e69f00", "#56b4e9", "#cc79a7", "#d55e00", "#000000")
TRAFFIC_OPTIONS = (
    *("units_a_day", "days", "kind", "sd", "spike", "weekly_wave", "growth", "delay"),
    "half_life",
)
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
OPTIONS = {
    "means": "--baseline and --effects",
    "parts": "--factors",
    "weekday_effects": "--weekend and --weekdays",
}


def number(text: str) -> float:
    return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


def effect_list(text: str) -> list[str]:
    effects = [effect.strip() for effect in text.split(",")]
    try:
        list(map(number, effects))
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a list such as 0,2%,0.005") from None
    return effects


def share_list(text: str) -> list[float]:
    return list(map(number, effect_list(text)))


def group(text: str) -> tuple[float, list[str]]:
    share, _, effects = text.partition("=")
    try:
        return number(share), effect_list(effects)
    except (ValueError, ArgumentTypeError):
        raise ArgumentTypeError(f"{text!r} is not SHARE=EFFECTS, such as 40%=15%,0") from None


def factor_list(text: str) -> list[tuple[Option, ...]]:
    """The options of each combination, with the last factor changing fastest."""
    factors: list[Sequence[Option]] = []
    try:
        for factor in text.split(","):
            if ":" in factor:
                low, high, step = map(float, factor.split(":"))
                count = min(math.floor((high - low) / step + 1e-9), MAX_ARMS) + 1
                factors.append([low + step * index for index in range(count)])
            else:
                factors.append([f"option {n + 1}" for n in range(min(int(factor), MAX_ARMS + 1))])
    except (ValueError, ArithmeticError):
        raise ArgumentTypeError(f"{text!r} is not a list such as 4,3,0:30:5") from None
    if min(map(len, factors)) < 2 or math.prod(map(len, factors)) > MAX_ARMS:
        raise ArgumentTypeError(f"give each 2 or more options, and at most {MAX_ARMS} combinations")
    return list(product(*factors))


def weekday(text: str) -> int:
    if text[:3].lower() not in WEEKDAYS:
        raise ArgumentTypeError(f"{text!r} is not a weekday, such as sat")
    return WEEKDAYS.index(text[:3].lower())


def setting(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name, number(value)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not NAME=NUMBER, such as epsilon=0.2") from None


class Command(BaseCommand):
    help = "Compare the methods on stated traffic: days to a verdict, cost, and wrong choices."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--baseline", type=number, default=0.05, help="the control's mean (0.05)")
        add("--arms", type=int, help="with no --effects: this many (4), rising evenly to +2 PS")
        add(
            "--factors",
            type=factor_list,
            help="in place of --arms, each factor's count of options or a number's range: "
            "4,3,0:30:5. With no --effects, each one's best option adds 2 PS",
        )
        add(
            "--effects",
            type=effect_list,
            help="each treatment against the control, absolute or relative: --effects=-2%%,0,0.005",
        )
        add(
            "--group",
            type=group,
            action="append",
            metavar="SHARE=EFFECTS",
            help="units with effects of their own, to compare personalising: 40%%=15%%,0",
        )
        add("--units-a-day", type=float, default=5_000, help="over all arms (5000)")
        add("--days", type=int, default=56, help="the longest that the test may run (56)")
        add("--min-days", type=float, help="the shortest (7)")
        add("--practical-difference", type=number, help="PS, absolute (10%% of the baseline)")
        add("--kind", choices=KINDS, default="conversion", help="the metric's shape (conversion)")
        add("--sd", type=float, help="of one unit's outcome, for revenue and normal")
        add("--lower-is-better", action="store_true")
        add(
            "--spike",
            type=float,
            default=1,
            help="drift: the first four days' level, as a multiple",
        )
        add("--weekly-wave", type=number, default=0, help="drift: a weekly swing, such as 25%%")
        add("--growth", type=float, default=1, help="drift: the last day's level, as a multiple")
        add(
            "--novelty",
            type=share_list,
            help="how far each treatment, or all, starts above its lasting mean: --novelty=30%%",
        )
        add("--half-life", type=float, default=2, help="the days in which novelty halves (2)")
        add(
            "--weekend",
            type=share_list,
            help="how far each treatment, or all, is higher at weekends than on other days",
        )
        add("--weekdays", type=share_list, help="the same for all treatments, Monday to Sunday")
        add("--launch-day", type=weekday, default=0, help="the weekday of the launch (mon)")
        add("--delay", type=int, default=0, help="days until a unit's window closes (0)")
        add(
            "--method",
            choices=list(ALL_METHODS),
            action="append",
            help="repeat for several (all that end)",
        )
        add(
            "--set",
            type=setting,
            action="append",
            default=[],
            metavar="NAME=NUMBER",
            help="a parameter, for each method that has it",
        )
        add("--runs", type=int, help="for each method (200, or fewer for a large test)")
        add("--seed", type=int, default=0)
        add("--chart", type=Path, metavar="FILE.svg", help="save the cost over time")
        add("--json", action="store_true", help="print JSON in place of the table")

    def handle(self, *args: Any, **options: Any) -> str:
        chart = options["chart"]
        if chart and (chart.suffix.lower() != ".svg" or not chart.parent.is_dir()):
            raise CommandError(
                f"--chart must be an .svg file in a folder that exists, not {chart}."
            )
        try:
            check_number("seed", options["seed"], 0)
            traffic, plans = read_test(options)
            if options["group"]:
                return simulate_groups(plans, audience_of(traffic, read_groups(options)), options)
            with tqdm(
                total=1,
                desc="Simulating",
                bar_format="{l_bar}{bar}| {remaining} left",
                leave=False,
                disable=not options["verbosity"],
            ) as bar:
                rng = np.random.default_rng(options["seed"])
                results = simulate(
                    plans, traffic, options["runs"], rng, lambda done: bar.update(done - bar.n)
                )
        except BadSetting as error:
            raise CommandError(f"{option_for(error.field, options)} {error.complaint}") from None
        except ValueError as error:
            raise CommandError(str(error)) from None
        if chart:
            save_chart(results, chart)
        if options["json"]:
            return json.dumps([asdict(result) for result in results], indent=2)
        return table(traffic, results)


def read_test(options: dict[str, Any]) -> tuple[Traffic, list[Plan]]:
    baseline, arms, effects = options["baseline"], options["arms"], options["effects"]
    check_number("baseline", baseline)
    difference = options["practical_difference"]
    difference = abs(baseline) / 10 if difference is None else difference
    check_number("practical_difference", difference, above=0)
    best, parts = difference * (-2 if options["lower_is_better"] else 2), options["factors"]
    if parts and arms is not None:
        raise BadSetting("factors", "takes the place of --arms. Give one of them.")
    arms = len(parts) if parts else arms
    if effects is None and parts:
        lifts = best * option_gains(Parts.of(parts))
    elif effects is None:
        check_number("arms", 4 if arms is None else arms, 2, MAX_ARMS)
        lifts = np.linspace(0, best, arms or 4)
    elif arms in (None, len(effects) + 1):
        lifts = lifts_from(effects, baseline)
    else:
        raise BadSetting("effects", f"must have one number for each treatment: {arms - 1} of them.")
    traffic = Traffic(
        means=baseline + lifts,
        novelty=for_each_arm("novelty", options, len(lifts)),
        weekday_effects=read_week(options, len(lifts)),
        launch_weekday=options["launch_day"],
        **{name: options[name] for name in TRAFFIC_OPTIONS},
    )

    names = options["method"] or (["earn"] if options["group"] else METHODS)
    methods = {name: ALL_METHODS[name].parameters for name in names}
    known = sorted({name for parameters in methods.values() for name in parameters})
    for name, _ in options["set"]:
        if name not in known:
            raise BadSetting("set", f"takes {', '.join(known)} for these methods, not {name!r}.")
    min_days = options["min_days"]
    check_number("min_days", min_days or 0, 0, traffic.days)
    plans = [
        Plan(
            method,
            difference,
            min_days=min(Plan.min_days, traffic.days) if min_days is None else min_days,
            max_days=traffic.days,
            higher_is_better=not options["lower_is_better"],
            parameters={name: value for name, value in options["set"] if name in parameters},
            parts=parts,
        )
        for method, parameters in methods.items()
    ]
    return traffic, plans


def lifts_from(effects: list[str], baseline: float) -> Floats:
    relative = [abs(baseline) if effect.endswith("%") else 1 for effect in effects]
    return np.array([0, *np.multiply(list(map(number, effects)), relative)])


def read_groups(options: dict[str, Any]) -> list[tuple[float, Floats]]:
    baseline = options["baseline"]
    return [(share, baseline + lifts_from(own, baseline)) for share, own in options["group"]]


def for_each_arm(name: str, options: dict[str, Any], arms: int) -> list[float]:
    shares = options[name] or [0.0]
    if len(shares) not in (1, arms - 1):
        raise BadSetting(name, f"must have one number, or one for each treatment: {arms - 1}.")
    return [0.0, *np.broadcast_to(shares, arms - 1).tolist()]


def read_week(options: dict[str, Any], arms: int) -> Floats:
    week = np.outer(for_each_arm("weekend", options, arms), WEEKEND)
    if options["weekdays"]:
        if len(options["weekdays"]) != len(WEEKDAYS):
            raise BadSetting("weekdays", "must have seven numbers, Monday first.")
        week[1:] += options["weekdays"]
    return week


def option_for(field: str, options: dict[str, Any]) -> str:
    if field in OPTIONS:
        return OPTIONS[field]
    return f"--{field.replace('_', '-')}" if field in options else field


def describe_changes(traffic: Traffic) -> str:
    text = ""
    if np.count_nonzero(np.array(traffic.novelty)):
        text += f" once novelty has gone, which halves in {traffic.half_life:g} days"
    if np.count_nonzero(np.array(traffic.weekday_effects)):
        text += f"{',' if text else ''} over a week that starts on a {traffic.launched:%A}"
    return text


def table(traffic: Traffic, results: Sequence[Simulation]) -> str:
    first = results[0]
    means = ", ".join(f"{mean:.4g}" for mean in traffic.truth[0, :8]) + ", ..." * (traffic.arms > 8)
    updates = f", updated every {first.update_days} days" * (first.update_days > 1)
    decimals = 0 if max(result.cost for result in results) >= 100 else 2
    noun = "combinations" if first.plan.parts else "arms"
    lines = [
        f"{traffic.arms} {noun} ({means}){describe_changes(traffic)}.",
        f"{traffic.units_a_day:,.10g} units a day for {traffic.days} days.",
        f"Practical difference {first.plan.practical_difference:g}; {first.runs:,} runs{updates}.",
        "",
        f"{'method':<15}{'median days':>12}{'cost':>20}  wrong choice  winner  time-out",
    ]
    for result in results:
        cost = f"{result.cost:,.{decimals}f} +/- {result.cost_error:,.{decimals}f}"
        lines.append(
            f"{result.plan.method:<15}{result.median_days:>12.0f}{cost:>20}"
            f"{result.wrong_choice:>14.1%}{result.verdicts['winner']:>8.0%}"
            f"{result.verdicts['inconclusive']:>10.0%}"
        )
    lost = "conversions" if traffic.kind == "conversion" else "the metric's total"
    lines += [
        "",
        f"Cost is what is lost in {lost} against always serving the best arm.",
        "A wrong choice ends on an arm a practical difference or more behind the best.",
    ]
    return "\n".join(lines)


def save_chart(results: Sequence[Simulation], path: Path) -> None:
    import pygal
    from pygal.style import DefaultStyle

    chart = pygal.XY(
        title="What each method loses against always serving the best arm",
        x_title="Days",
        y_title="Cost so far",
        style=DefaultStyle(background="white", font_family="sans-serif", colors=COLOURS),
        show_dots=False,
        truncate_legend=-1,
        js=[],  # the default loads a script from the web
    )
    for result in results:
        points = list(enumerate((0, *result.cost_by_day)))
        chart.add(result.plan.rules.label, points, stroke_style={"width": 2.5})
    try:
        path.write_bytes(chart.render())
    except OSError as error:
        raise CommandError(f"--chart could not be saved to {path}: {error.strerror}.") from None
