"""The sentences for slow metrics that speak against what is served."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from experiments.metrics.context_measurements import ContextMeasurement
from experiments.metrics.measurements import Measurement
from experiments.models import Arm, Experiment
from experiments.results.analysis import Analysis
from experiments.serving.context_weights import example_units
from experiments.stats.decision.contradictions import arms_ahead_of
from experiments.wording import in_words
from manyarm_rules.conditions import compile_conditions


def find_contradictions(analysis: Analysis, slow: Sequence[Measurement]) -> Iterator[str]:
    """A served arm must not trail the control or, on the main metric, any rival."""
    experiment = analysis.experiment
    differences = {guardrail.metric: guardrail.tolerance for guardrail, _ in analysis.guardrails}
    differences[experiment.metric] = experiment.practical_difference
    contests = [
        (arm, own, rivals)
        for measured in slow
        for arm, own in _served(analysis, measured)
        if (rivals := _rivals(analysis, measured, arm))
    ]
    comparisons = sum(len(rivals) for _, _, rivals in contests)
    lost: dict[tuple[Arm, Arm], list[str]] = {}
    for arm, own, rivals in contests:
        ahead = arms_ahead_of(
            arm.index,
            own.closed.cells,
            replace(analysis.review.look.changes, times=analysis.history.times(own)),
            higher_is_better=own.metric.higher_is_better,
            difference=differences.get(own.metric),
            alpha=experiment.alpha / comparisons,
        )
        if better := next((rival for rival in rivals if ahead[rival.index]), None):
            lost.setdefault((arm, better), []).append(str(own.metric))
    among = ", among those who get it" if experiment.rule else ""
    for (arm, better), metrics in lost.items():
        yield f"{arm} has since proved worse than {better} on {in_words(metrics)}{among}."


def _rivals(analysis: Analysis, measured: Measurement, served: Arm) -> list[Arm]:
    """An arm that someone has retired, rolled back or turned down is not put forward again."""
    arms = analysis.arms if measured is analysis.primary else analysis.arms[:1]
    turned_down = _winner(analysis.experiment) if served.index == 0 else None
    return [
        arm
        for arm in arms
        if arm.key not in (served.key, turned_down) and not (arm.retired_at or arm.rolled_back_at)
    ]


def _winner(experiment: Experiment) -> str | None:
    """The arm that had already proved better than the control at the decision."""
    verdict = experiment.snapshot.results.verdict if experiment.snapshot else None
    return verdict.arm if verdict and verdict.kind == "winner" else None


def _served(analysis: Analysis, measured: Measurement) -> list[tuple[Arm, Measurement]]:
    """Each arm that is served, with the units that it is served to."""
    experiment = analysis.experiment
    assert experiment.chosen_arm is not None
    if not (experiment.rule and isinstance(measured, ContextMeasurement)):
        return [(experiment.chosen_arm, measured)]
    lines = [(compile_conditions(line["when"]), line["arm"]) for line in experiment.rule]
    keys = np.array(
        [
            next((key for meets, key in lines if meets(unit)), experiment.chosen_arm.key)
            for unit in example_units(measured.codings)
        ]
    )
    return [(arm, measured.among(keys == arm.key)) for arm in analysis.arms if arm.key in keys]
