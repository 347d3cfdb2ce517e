"""What a metric would have measured lately, for someone who has not saved it yet."""

from dataclasses import dataclass
from datetime import datetime

from experiments.design.sizing.baselines import measure_senders, sample_experiments
from experiments.design.sizing.senders import (
    RECENT_OBSERVATIONS,
    RECENT_US,
    Senders,
    recent_senders,
)
from experiments.durations import HOUR_US
from experiments.metrics.events import events_of, hours_to_close, parts_of
from experiments.metrics.idle_filters import find_idle_filter
from experiments.metrics.kinds import kind_of
from experiments.models import Event, Metric
from experiments.models.fields import to_microseconds
from experiments.wording import plural


@dataclass(frozen=True)
class MetricPreview:
    """`text` says what the value rests on, or why there is none."""

    value: float | None
    text: str


def preview_metric(metric: Metric, now: datetime) -> MetricPreview:
    """The plain figure, which a person can check against a count of her own."""
    if obstacle := _obstacle(metric):
        return MetricPreview(None, obstacle)
    for sample in sample_experiments(metric, now, to_microseconds(now) - RECENT_US):
        if (value := sample.measured.observed[0].mean) is not None:
            return MetricPreview(value, f"Measured on {sample.source}.")
    senders = recent_senders(now, with_simulated=metric.simulated)
    value = measure_senders(senders, metric, now).observed[0].mean
    if value is None:
        return MetricPreview(None, "None of the latest events counts toward this metric.")
    return MetricPreview(value, " ".join(_describe(senders, metric, now, value)))


def _obstacle(metric: Metric) -> str:
    for event in events_of(metric):
        if event and not Event.objects.filter(name=event).exists():
            return f"“{event}” has not arrived yet. If it should have, check its spelling."
    for part in parts_of(metric):
        if idle := find_idle_filter(part, among_newest=RECENT_OBSERVATIONS):
            return idle.text
    return ""


def _describe(senders: Senders, metric: Metric, now: datetime, value: float) -> list[str]:
    sample = senders.sample
    sentences = [
        f"Measured on {plural(len(sample), 'unit')} that sent an event lately, from when each was "
        "first seen."
    ]
    if kind_of(metric).has_total:
        sentences.append("An experiment also counts those who send none.")
    window_us = hours_to_close(metric) * HOUR_US
    if still_open := sum(at_us + window_us > to_microseconds(now) for _, at_us in sample):
        sentences.append(f"For {still_open:,} of them, the time that counts is not over yet.")
    if not value and kind_of(metric).needs_value:
        sentences.append("Check that the event is sent with a value.")
    return sentences
