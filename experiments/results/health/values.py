"""The check for values that do not belong, such as a timestamp sent as a price."""

from collections.abc import Iterator
from dataclasses import replace

from experiments.metrics.extremes import largest_outcomes
from experiments.models import Metric
from experiments.stats.decision.suspect_values import (
    CAUSES,
    CHECK,
    TITLE,
    describe_suspects,
    report_suspects,
)
from experiments.stats.results import HealthProblem, SuspectValues
from experiments.wording import quoted

from .checkup import Checkup

EXAMPLES = 6


def broken(checkup: Checkup) -> Iterator[HealthProblem]:
    """One problem for all metrics. A secondary metric decides nothing, so it holds nothing."""
    deciding = {one.metric for one in (checkup.primary, *checkup.guarded)}
    found: dict[Metric, SuspectValues] = {}
    for measured in (checkup.primary, *checkup.guarded, *checkup.secondary):
        for metric, bands in zip(measured.parts, measured.screen.suspects, strict=True):
            if not bands:
                continue
            values = report_suspects(bands, metric.key, metric.name)
            values = replace(values, serious=values.serious and measured.metric in deciding)
            if metric not in found or values.serious > found[metric].serious:
                found[metric] = values
    if not found:
        return
    yield HealthProblem(
        check=CHECK,
        title=TITLE,
        text=_earlier_text(checkup, found) or _text(checkup, found),
        serious=any(values.serious for values in found.values()),
        values=tuple(found.values()),
        extent={f"units of {one.metric}": sum(one.units) for one in found.values()}
        | {f"size of {one.metric}": one.up_to for one in found.values()},
    )


def _earlier_text(checkup: Checkup, found: dict[Metric, SuspectValues]) -> str | None:
    """Finding the units reads all of the experiment's rows, so it is done only on a change."""
    snapshot = checkup.experiment.snapshot
    problems = snapshot.results.health if snapshot else ()

    def outline(values: SuspectValues) -> tuple:
        return values.metric, values.above, values.units

    now = [outline(values) for values in found.values()]
    return next((one.text for one in problems if list(map(outline, one.values)) == now), None)


def _text(checkup: Checkup, found: dict[Metric, SuspectValues]) -> str:
    sentences, names = [], [str(arm) for arm in checkup.primary.arms]
    for metric, values in found.items():
        largest = largest_outcomes(
            checkup.experiment, metric, checkup.marks, values.above, values.up_to, EXAMPLES
        )
        # Erasure finds an id by its quotation marks.
        examples = ", ".join(f"{one.value:,.15g} from {quoted(one.unit)}" for one in largest)
        sentences += [describe_suspects(values, names), f"The largest: {examples}."]
    fate = "Until you rule on them, the lifts leave them out, unless the metric's cap is off."
    return " ".join([*sentences, CAUSES, fate])
