"""The segments that the leading arm harms, and the verdict that then waits for a person."""

from collections.abc import Sequence
from dataclasses import replace

from experiments.metrics.measurements import Measurement
from experiments.models import Experiment
from experiments.stats import Review, compare
from experiments.stats.decision.segment_harm import is_harmed
from experiments.stats.results import ArmComparison, Results, SegmentResult
from experiments.stats.summary.sentences import describe_lift, name_of
from experiments.wording import plural, quoted

from . import display
from .health.inheritance import harms_shown

MOST_NAMED = 3


def mark_harm(
    experiment: Experiment, segments: Sequence[SegmentResult], primary: Measurement, review: Review
) -> tuple[SegmentResult, ...]:
    """Harm is looked for only in an arm that would ship, so that nightly looks do not add up."""
    shown = set(harms_shown(experiment)) if segments else set()
    keys = {key for _, _, key in shown}
    arms = [arm for arm in primary.arms[1:] if arm.index == review.arm or arm.key in keys]
    if not (segments and arms):
        return tuple(segments)
    plan = review.plan
    overall = compare(
        primary.closed.cells, primary.observed, practical_difference=plan.practical_difference
    )

    def harms(segment: SegmentResult, index: int, key: str) -> bool:
        shown_before = (segment.attribute, segment.value, key) in shown
        return (shown_before or index == review.arm) and is_harmed(
            segment.arms,
            index,
            overall[index],
            higher_is_better=plan.higher_is_better,
            shown_before=shown_before,
        )

    return tuple(
        replace(one, harmed=tuple(arm.key for arm in arms if harms(one, arm.index, arm.key)))
        for one in segments
    )


def with_harm_named(results: Results, *, with_values: bool = True) -> Results:
    """Without values, the sentence names the attribute alone, as it must for outsiders."""
    verdict, found = results.verdict, results.personalisation
    shipped = (
        {group.arm for group in found.groups} if found and verdict.kind == "rule" else {verdict.arm}
    )
    harmed = [
        (segment, row)
        for segment in results.segments
        for row in segment.arms
        if row.key in shipped and row.key in segment.harmed
    ]
    if not harmed:
        return results
    harmed.sort(key=lambda pair: -abs(pair[1].lift or 0) * pair[1].units)
    places = [_place(*pair, results, with_values) for pair in harmed[:MOST_NAMED]]
    if more := len(harmed) - len(places):
        places.append(f"in {plural(more, 'more segment')}")

    text = f"Your decision: {_standing(results)} overall, but does harm {', and '.join(places)}."
    return replace(results, verdict=replace(verdict, text=text), harms_segment=True)


def _standing(results: Results) -> str:
    if results.verdict.kind == "rule":
        return "the rule leads"
    arm = next(arm for arm in results.arms if arm.key == results.verdict.arm)
    if results.verdict.kind != "winner":
        return f"{name_of(arm)} leads"
    higher_is_better = results.metric is None or results.metric.higher_is_better
    return f"{name_of(arm)} beats the control by {describe_lift(arm, higher_is_better)}"


def _place(segment: SegmentResult, row: ArmComparison, results: Results, with_value: bool) -> str:
    where = f"in one segment by {segment.attribute}"
    if with_value:
        where = f"where {segment.attribute} is {quoted(segment.value)}"
    if results.verdict.kind == "rule":  # the segment's lift also counts units that the rule spares
        return f"with {row.name} {where}"
    lift, interval = display.lift(row, results.metric), display.lift_interval(row, results.metric)
    return f"{where}: {lift} ({interval})"
