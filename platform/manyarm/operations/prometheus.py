"""What /metrics says: this host's requests, and the state of the whole installation."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate

from django.db.models import Count, Max, Min
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from experiments.jobs.runs import available
from experiments.models import Experiment, Run
from experiments.results.cadence import overdue_updates

from . import request_counts


def exposition(now: datetime) -> bytes:
    return generate_latest(_Readings(now))


@dataclass
class _Readings(Collector):
    now: datetime

    def collect(self) -> Iterator[Metric]:
        yield _requests()
        yield from _experiments(self.now)
        yield from _runs(self.now)


def _requests() -> Metric:
    family = HistogramMetricFamily(
        "manyarm_request_seconds", "Time to begin a reply.", labels=["route", "status"]
    )
    bounds = [*map(str, request_counts.BOUNDS), "+Inf"]
    for labels, (*counts, seconds) in sorted(request_counts.totals().items()):
        family.add_metric(labels, list(zip(bounds, accumulate(counts), strict=True)), seconds)
    return family


def _experiments(now: datetime) -> Iterator[Metric]:
    counts = dict(Experiment.objects.order_by().values_list("status").annotate(Count("pk")))
    family = GaugeMetricFamily("manyarm_experiments", "Experiments.", labels=["status"])
    for status in Experiment.Status.values:
        family.add_metric([status], counts.get(status, 0))
    yield family
    yield GaugeMetricFamily(
        "manyarm_overdue_updates",
        "Experiments whose update is over 30 minutes late.",
        len(overdue_updates(now)),
    )
    yield GaugeMetricFamily(
        "manyarm_unhealthy_experiments",
        "Live experiments that a health problem holds.",
        Experiment.objects.filter(status__in=Experiment.LIVE, snapshot__unhealthy=True).count(),
    )


def _runs(now: datetime) -> Iterator[Metric]:
    runs = GaugeMetricFamily("manyarm_runs", "Background runs on record.", labels=["job", "state"])
    done = GaugeMetricFamily(
        "manyarm_last_success_timestamp_seconds", "When a job last succeeded.", labels=["job"]
    )
    groups = Run.objects.values_list("job", "state").annotate(Count("pk"), Max("finished_at"))
    for job, state, count, latest in groups:
        runs.add_metric([job, state], count)
        if state == Run.State.DONE and latest:
            done.add_metric([job], latest.timestamp())
    oldest = available(now).aggregate(oldest=Min("available_at"))["oldest"] or now
    yield from (runs, done)
    yield GaugeMetricFamily(
        "manyarm_run_wait_seconds",
        "How long the oldest run that is ready has waited for a worker.",
        (now - oldest).total_seconds(),
    )
