"""When a personalised experiment's contexts and weights may change, and what they have been."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np

from experiments.design.folding import FIRST_PERIODS
from experiments.metrics.codings import grow_codings, sample_attributes
from experiments.models import Experiment, Period
from experiments.serving.context_weights import blank_codings, earlier_contexts, unpack_weights
from experiments.stats.aggregates.cells import Floats
from manyarm_rules.contexts import Coding

# Every period adds cells for every context. So under frequent updates, weights are kept for this
# share of the test's age, though never past a night.
SHARE_OF_AGE, LONGEST_WAIT = 0.05, timedelta(hours=20)


def is_due_to_move(experiment: Experiment, now: datetime) -> bool:
    period = experiment.period
    if period is None or period.number < FIRST_PERIODS:
        return True
    if experiment.cadence == Experiment.Cadence.NIGHTLY:
        return True
    wait = SHARE_OF_AGE * timedelta(days=experiment.days_running(now))
    return now - period.started_at >= min(wait, LONGEST_WAIT)


def codings_at(experiment: Experiment, now: datetime) -> list[Coding]:
    """Those that are served, with whatever has become common since. None unless personalised."""
    if not experiment.personalise_by:
        return []
    codings = blank_codings(experiment.personalise_by)
    if experiment.period and experiment.period.contexts:
        codings = experiment.period.contexts["attributes"]
    if not (is_due_to_move(experiment, now) or experiment.concluded_at):
        return codings
    return grow_codings(codings, sample_attributes(experiment, now))


def weights_served(periods: Sequence[Period], codings: Sequence[Coding], arms: int) -> Floats:
    """What the units of today's contexts were given, shaped (periods, contexts, arms)."""
    served, earlier = [], None
    for period in periods:
        stored = period.context_weights
        if stored["attributes"] != earlier:
            earlier = stored["attributes"]
            contexts = earlier_contexts(codings, earlier)
        served.append(unpack_weights(stored, arms)[contexts])
    return np.array(served)
