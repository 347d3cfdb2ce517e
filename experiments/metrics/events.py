"""The events that metrics read, and those that have arrived."""

from django.db.models import QuerySet

from experiments.models import Event, Experiment, Metric, Observation
from experiments.models.traffic import SIMULATED_PREFIX

from .kinds import kind_of

EVENT_NAMES = 500


def parts_of(metric: Metric) -> list[Metric]:
    """The metrics whose events this one reads: its parts, or itself."""
    return [getattr(metric, name) for name in kind_of(metric).parts] or [metric]


def events_of(metric: Metric) -> list[str]:
    """Every event that it reads. The first is its own: a funnel's last step, or a numerator's."""
    events = [one for part in parts_of(metric) for one in (part.event, *other_events(part))]
    return list(dict.fromkeys(events))


def other_events(metric: Metric) -> list[str]:
    """A funnel's earlier steps, or what a sum subtracts."""
    return [one for one in (*metric.steps[:-1], metric.subtract_event) if one]


def is_net(metric: Metric) -> bool:
    """Whether it subtracts a second event, so that its early figures flatter."""
    return any(part.subtract_event for part in parts_of(metric))


def measured_events(experiment: Experiment) -> set[str]:
    return {event for metric in measured_metrics(experiment) for event in events_of(metric)}


def hours_to_close(metric: Metric) -> float:
    """From a unit's exposure until its window has closed."""
    return max(
        part.delay_hours + max(part.window_hours, part.subtract_window_hours or 0)
        for part in parts_of(metric)
    )


def measured_metrics(experiment: Experiment) -> list[Metric]:
    """The parts of ratios come before them."""
    guarded = (guardrail.metric for guardrail in experiment.guardrails.all())
    used = [experiment.metric, *guarded, *experiment.secondary_metrics.all()]
    parts = [part for metric in used for part in (metric.numerator, metric.denominator) if part]
    return list(dict.fromkeys(parts + used))


def event_names() -> list[str]:
    """Those that an application has sent, which the demo's are not."""
    real = Event.objects.exclude(name__in=Metric.objects.filter(simulated=True).values("event"))
    return list(real.order_by("name").values_list("name", flat=True)[:EVENT_NAMES])


def newest_observations(count: int, *, with_simulated: bool) -> QuerySet[Observation]:
    """The last `count` to be stored, newest first."""
    rows = Observation.objects.order_by("-id")
    rows = rows.filter(id__gt=rows.values_list("id", flat=True)[count:].first() or 0)
    return rows if with_simulated else rows.exclude(unit__startswith=SIMULATED_PREFIX)
