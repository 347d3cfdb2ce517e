"""The units that a pause spoils: they got the control for a part of their window that matters.

Outcomes come soon after exposure or evenly, so the share of a unit's outcomes that falls in a
pause is at most the pause's share of its time so far. Where that is negligible the unit is kept,
or ten minutes' pause would discard a month of 30-day windows. The rule reads only times, never
arms or outcomes, so the units that remain are still a fair comparison.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from experiments.durations import HOUR_US
from experiments.metrics.slow_metrics import leaves_out_switched, own_hours
from experiments.models import Experiment, Metric, Pause
from experiments.models.fields import to_microseconds

NEGLIGIBLE_SHARE = 0.02
NEVER_US = 2**62


class Spoiled(NamedTuple):
    """The units exposed in (after_us, before_us) whose windows were still open at `paused_us`."""

    after_us: int
    before_us: int
    paused_us: int


def spoiled_by(
    pauses: Iterable[Pause], delays_us: Collection[int], now_us: int
) -> tuple[Spoiled, ...]:
    """As known at `now_us`. Time so far is reckoned from exposure, and from each delay's end."""
    spans = [span for pause in pauses if (span := _span(pause, now_us))]
    spoiled = []
    for index, (start_us, end_us) in enumerate(spans):
        paused_us = end_us - start_us
        # Pauses that follow closely add up.
        for earlier_start_us, earlier_end_us in reversed(spans[:index]):
            if earlier_end_us > end_us - paused_us / NEGLIGIBLE_SHARE:
                paused_us += earlier_end_us - earlier_start_us
        reach_us = round(paused_us / NEGLIGIBLE_SHARE)
        for delay_us in sorted({0, *delays_us}):
            spoiled.append(Spoiled(end_us - delay_us - reach_us, end_us - delay_us, start_us))
    return tuple(spoiled)


def with_decision(
    paused: tuple[Spoiled, ...], experiment: Experiment, metric: Metric, now_us: int
) -> tuple[Spoiled, ...]:
    """Shipping gives everyone one arm, as a pause does. Tallies made after it leave out the units
    that either one spoiled or, where too few would remain, none."""
    ended_us = to_microseconds(experiment.concluded_at) if experiment.concluded_at else now_us
    if ended_us >= now_us:
        return paused
    if not leaves_out_switched(experiment, metric):
        return ()
    return (*paused, Spoiled(ended_us - round(own_hours(metric) * HOUR_US), NEVER_US, ended_us))


def _span(pause: Pause, now_us: int) -> tuple[int, int] | None:
    start_us = to_microseconds(pause.started_at)
    if start_us >= now_us:
        return None
    if pause.ended_at and to_microseconds(pause.ended_at) <= now_us:
        return start_us, to_microseconds(pause.ended_at)
    # A new end means tallying afresh, so one that is not known moves on only by doubling.
    return start_us, start_us + (1 << (now_us - start_us).bit_length())
