"""Everything but the raw rows that a tally depends on."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from django.conf import settings

from experiments.durations import ALWAYS_ON_HISTORY_US, DAY_US, HOUR_US, MINUTE_US
from experiments.metrics.events import parts_of
from experiments.metrics.kinds import Details, kind_of
from experiments.models import Arm, Assignment, Experiment, LinkedId, Metric
from experiments.models.fields import to_microseconds
from experiments.stats.aggregates.segments import Split, choose_splits
from manyarm_rules.contexts import Coding

from .dialects import segment_label
from .pauses import Spoiled, spoiled_by, with_decision

HISTORY_US = 28 * DAY_US
# A pool's members have outcomes in every period, so theirs is 28 periods.
POOL_HISTORY_US = {"hourly": 28 * HOUR_US, "minutely": 28 * MINUTE_US}
# History stops short of exposure, so that a slow clock cannot date an arm's effect as history.
HISTORY_GAP_US = HOUR_US // 6
# Raise this when the stored sums change their layout or meaning: old tallies are then redone.
FORMAT = 5
SAMPLE_SLICES, SLICE_UNITS = 7, 200


@dataclass(frozen=True)
class Measure:
    """One figure of a unit, from its observations in [start_us, end_us) after exposure."""

    kind: str
    event: str
    filters: list[dict[str, Any]]
    start_us: int
    end_us: int
    steps: tuple[str, ...] = ()
    subtracted: "Measure | None" = None

    @classmethod
    def of(cls, metric: Metric) -> "Measure":
        start_us = round(metric.delay_hours * HOUR_US)
        end_us = start_us + max(round(metric.window_hours * HOUR_US), 1)
        own = cls(metric.kind, metric.event, metric.filters, start_us, end_us, tuple(metric.steps))
        if not metric.subtract_event:
            return own
        end_us = max(start_us + round((metric.subtract_window_hours or 0) * HOUR_US), end_us)
        return replace(own, subtracted=replace(own, event=metric.subtract_event, end_us=end_us))

    def between(self, start_us: int, end_us: int) -> "Measure":
        """The same figure, over another span."""
        subtracted = self.subtracted and self.subtracted.between(start_us, end_us)
        return replace(self, start_us=start_us, end_us=end_us, subtracted=subtracted)

    @property
    def subtract_event(self) -> str:
        return self.subtracted.event if self.subtracted else ""

    @property
    def events(self) -> set[str]:
        return {self.event, *self.steps, self.subtract_event} - {""}

    @property
    def last_us(self) -> int:
        return self.subtracted.end_us if self.subtracted else self.end_us


@dataclass(frozen=True)
class TallySpec:
    """`y` is the outcome; `x` is the same measure before exposure, or a ratio's denominator."""

    experiment_id: int
    metric_id: int
    y: Measure
    x: Measure
    is_ratio: bool
    pool: bool
    testers: tuple[str, ...]
    retired_us: tuple[tuple[int, int], ...]
    spoiled: tuple[Spoiled, ...]
    splits: tuple[Split, ...]
    utc_offset_us: int  # units are summed by the local day of their exposure
    exposure_precision_us: int  # that of the least precise exposure, or 0 if all are exact
    # Erasing a unit deletes raw rows. Counting erasures voids a tally that was then under way.
    erasures: int
    # Always on: how long a unit keeps its arm, and the first period that is still read, with
    # its start. That moves on without the sums being redone.
    hold_us: int = 0
    first_period: int = 1
    first_us: int = 0
    # A window is taken as closed this long after exposure, though later outcomes still count.
    settled_us: int | None = None
    codings: Sequence[Coding] = ()  # where it is personalised, contexts are summed apart
    # Where it is randomised by account, accounts are summed apart, and history ends at the launch:
    # a later colleague may have felt the arm before being exposed.
    by_account: bool = False
    history_ends_us: int | None = None

    @property
    def span_us(self) -> int:
        """How long after exposure a unit's window closes."""
        return max(self.y.last_us, self.x.last_us)

    @property
    def events(self) -> list[str]:
        return sorted(self.y.events | self.x.events) or [""]

    @property
    def has_history(self) -> bool:
        return not self.is_ratio and kind_of(self.y).has_history

    @property
    def details(self) -> Details | None:
        """A ratio reads only its parts' outcomes."""
        return None if self.is_ratio else kind_of(self.y).details

    @property
    def fingerprint(self) -> str:
        lasting = replace(self, first_period=1, first_us=0)
        return hashlib.sha256(msgspec.json.encode([FORMAT, lasting], order="sorted")).hexdigest()


def specify_tally(
    experiment: Experiment,
    metric: Metric,
    arms: Sequence[Arm],
    testers: Sequence[str],
    splits: tuple[Split, ...] = (),
    *,
    pauses_until_us: int = 0,
    codings: Sequence[Coding] = (),
) -> TallySpec:
    is_ratio = kind_of(metric).is_ratio
    if is_ratio:
        y, x = map(Measure.of, parts_of(metric))
    else:
        y = x = Measure.of(metric)
        history_us = POOL_HISTORY_US.get(experiment.cadence) if experiment.is_pool else None
        history_us = ALWAYS_ON_HISTORY_US if experiment.is_always_on else history_us
        if kind_of(metric).has_history:
            x = y.between(-(history_us or HISTORY_US), -HISTORY_GAP_US)
    retired = tuple((arm.index, to_microseconds(arm.retired_at)) for arm in arms if arm.retired_at)
    pauses = experiment.pauses.all() if pauses_until_us else ()
    paused = spoiled_by(pauses, {y.start_us, max(x.start_us, 0)}, pauses_until_us)
    # A tester's other ids go too, or the forced arm's outcomes would count through them.
    linked = LinkedId.objects.persons_of(testers).values()
    imprecise = Assignment.objects.filter(experiment=experiment, precision_us__isnull=False)
    coarsest = imprecise.order_by("-precision_us")
    launch = experiment.started_at
    return TallySpec(
        experiment_id=experiment.pk,
        metric_id=metric.pk,
        y=y,
        x=x,
        is_ratio=is_ratio,
        pool=experiment.is_pool,
        testers=tuple(sorted(set(testers).union(*linked))),
        # Where arms come and go, tallying afresh at each retirement would cost too much.
        retired_us=() if experiment.is_always_on else retired,
        spoiled=with_decision(paused, experiment, metric, pauses_until_us),
        splits=splits,
        utc_offset_us=utc_offset_us(experiment),
        exposure_precision_us=coarsest.values_list("precision_us", flat=True).first() or 0,
        erasures=experiment.erasures,
        codings=codings,
        by_account=bool(experiment.randomise_by),
        history_ends_us=to_microseconds(launch) if experiment.randomise_by and launch else None,
        hold_us=experiment.hold_us or 0,
    )


def utc_offset_us(experiment: Experiment) -> int:
    """That of the installation's time zone at the launch. An hour of summer time matters little."""
    launch = experiment.started_at
    offset = launch.astimezone(ZoneInfo(settings.TIME_ZONE)).utcoffset() if launch else None
    return (offset or timedelta()) // timedelta(microseconds=1)


def sample_splits(experiment: Experiment, now: datetime) -> tuple[Split, ...]:
    """Choose segments from units spread over the experiment's first 1, 2, 4, 8... days.

    A new choice means tallying afresh, so the sample moves on only when the age has doubled.
    A minutely test counts quarters of an hour, or its first day could see a new choice each minute.
    """
    start_us, now_us = to_microseconds(experiment.started_at or now), to_microseconds(now)
    step_us = HOUR_US // 4 if experiment.cadence == Experiment.Cadence.MINUTELY else DAY_US
    steps = max(now_us - start_us, 0) // step_us
    first_steps = (1 << steps.bit_length()) // 2
    sample = _sample(experiment, start_us, start_us + first_steps * step_us) if steps else []
    if len(sample) < SLICE_UNITS:
        sample = _sample(experiment, start_us, now_us + 1)
    for attributes in sample:  # an account is in one arm, and has nothing to compare
        attributes.pop(experiment.randomise_by, None)
    return choose_splits(sample, experiment.segment_by)


def _sample(experiment: Experiment, start_us: int, end_us: int) -> list[dict[str, str]]:
    edges = [
        start_us + (end_us - start_us) * (n + 1) // SAMPLE_SLICES for n in range(SAMPLE_SLICES)
    ]
    units = Assignment.objects.filter(experiment=experiment).order_by("exposed_us")
    sample = []
    for low, high in pairwise([0, *edges]):
        exposed = units.filter(exposed_us__gte=low, exposed_us__lt=high)
        for attributes in exposed.values_list("attributes", flat=True)[:SLICE_UNITS]:
            texts = {name: segment_label(value) for name, value in (attributes or {}).items()}
            sample.append({name: text for name, text in texts.items() if text is not None})
    return sample
