"""How late an always-on experiment's outcomes come, from a sample of the newest."""

import numpy as np
from django.db.models import Q

from experiments.durations import DAY_US
from experiments.metrics.events import newest_observations, parts_of
from experiments.metrics.ledger import Ledger
from experiments.models import Experiment
from experiments.serving.redraws import read_pasts
from experiments.stats.always_on.falls import Lateness

RECENT_ROWS, SAMPLE, FEWEST = 20_000, 400, 30
# So high, since the slowest arm may have little of the traffic. Where outcomes die away steadily,
# this quantile of the delays is about four times their mean.
QUANTILE, TIMES_THE_MEAN = 0.98, 3.9


def lateness_of(experiment: Experiment) -> Lateness:
    if not experiment.hold_us:
        return Lateness()
    delays_us = _delays_us(experiment, experiment.hold_us)
    days = None
    if len(delays_us) >= FEWEST:
        days = float(np.quantile(delays_us, QUANTILE)) / TIMES_THE_MEAN / DAY_US
    return Lateness(Ledger.of(experiment).usual_lag, days)


def _delays_us(experiment: Experiment, hold_us: int) -> list[int]:
    metric = parts_of(experiment.metric)[0]
    newest = newest_observations(RECENT_ROWS, with_simulated=True).filter(event=metric.event)
    newest = newest.filter(Q(experiment=None) | Q(experiment=experiment))
    events = list(newest.values_list("unit", "occurred_us")[:SAMPLE])
    if not events:
        return []
    pasts = read_pasts([(experiment.pk, unit) for unit, _ in events])
    delays = (
        occurred_us - max(past.draws).exposed_us
        for (_, occurred_us), past in zip(events, pasts, strict=True)
        if past.draws
    )
    return [delay for delay in delays if 0 <= delay < hold_us]
