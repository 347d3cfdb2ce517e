"""The check that each of an experiment's filters lets something through."""

from collections.abc import Iterator

from experiments.metrics.events import parts_of
from experiments.metrics.idle_filters import find_idle_filter
from experiments.stats.results import HealthProblem

from .checkup import Checkup

# A property that this many observations all lack is not being sent.
ENOUGH = 20


def idle_filters(checkup: Checkup) -> Iterator[HealthProblem]:
    """Serious only where the metric decides something, and the property never comes."""
    experiment = checkup.experiment
    guardrails = experiment.guardrails.select_related("metric__numerator", "metric__denominator")
    deciding = [experiment.metric, *(guardrail.metric for guardrail in guardrails)]
    secondary = experiment.secondary_metrics.select_related("numerator", "denominator")
    decides = {part: False for metric in secondary for part in parts_of(metric)}
    decides |= {part: True for metric in deciding for part in parts_of(metric)}
    found = {metric: idle for metric in decides if (idle := find_idle_filter(metric))}
    if not found:
        return
    yield HealthProblem(
        check="idle_filter",
        title="A filter has never matched",
        text=" ".join(idle.text for idle in found.values()),
        serious=any(
            decides[metric] and idle.is_absent and idle.sampled >= ENOUGH
            for metric, idle in found.items()
        ),
        extent={metric.key: 1 for metric in found},
    )
