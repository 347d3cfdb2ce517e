"""The order of a pull: first what is new and the look-back, then any history that is missing.

Each step makes what is stored equal to what the query gives, so any step can be taken again.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from django.conf import settings
from django.db.models import Min, Q

from experiments.durations import DAY_US, HOUR_US
from experiments.errors import Refused
from experiments.metrics.events import measured_events
from experiments.metrics.tallies.specs import HISTORY_US
from experiments.models import Experiment, Observation
from experiments.models.fields import from_microseconds, to_microseconds
from experiments.models.sources import Pull, Source
from experiments.results.arrival import LAST_ROWS_WAIT, may_give, needs_from_us
from experiments.serving.inputs import EARLIEST_US
from experiments.transfer.reading.errors import BadRows, FileError

from .assignments import mirror_assignments
from .checking import Checker
from .errors import Overtaken, SourceError
from .fetching import Columns, Query, Span
from .links import mirror_links
from .observations import mirror_observations
from .progress import Progress

SPAN_US = 14 * DAY_US  # what one query covers, and so what a pull that is cut short reads again
# A week more than CUPED needs, so that a new experiment's plan has a baseline too.
LEAST_REACH_US = HISTORY_US + 7 * DAY_US
MOST_STRAYS, STEADY_ROWS = 10, 20
MIRRORS = {
    Source.Kind.OBSERVATIONS: mirror_observations,
    Source.Kind.ASSIGNMENTS: mirror_assignments,
    Source.Kind.LINKS: mirror_links,
}


def perform_pull(
    source_id: int, now: datetime, watch: Callable[[Pull], None], *, yields: bool
) -> Pull | None:
    """Its outcome is in the record that it returns. That is None if it was overtaken."""
    with suppress(Overtaken):
        progress = Progress.begin(source_id, now, watch, yields=yields)
        try:
            with TemporaryDirectory(prefix="manyarm-") as folder:
                _Puller(progress, Path(folder)).pull()
        except (SourceError, FileError, Refused) as error:
            progress.end(Pull.State.FAILED, str(error))
        except Overtaken:
            raise
        except BaseException as error:
            with suppress(Overtaken):
                progress.end(Pull.State.FAILED, f"It was cut short ({type(error).__name__}).")
            raise
        else:
            progress.pull.progress = 1
            progress.end(Pull.State.DONE)
        return progress.pull
    return None


class _Puller:
    def __init__(self, progress: Progress, folder: Path) -> None:
        self.progress, self.source = progress, progress.source
        self.query = Query(self.source, self.source.time_limit_seconds, folder)
        self.now_us = to_microseconds(progress.pull.started_at)
        self.end_us = self.now_us + DAY_US  # a file's grace, for clocks and bare dates
        self.newest_us: list[int] = []  # the times of the newest rows, latest first
        self.events: set[str] = set()

    def pull(self) -> None:
        source = self.source
        columns = self.query.columns(Span(self.now_us - LEAST_REACH_US, self.end_us))
        self.progress.remember(has_ids="id" in columns.roles)
        if source.kind == Source.Kind.OBSERVATIONS:
            self._pull_observations(columns)
            return
        # A unit's first exposure, or its link, may be of any age.
        is_dated = "time" in columns.roles
        since_us = self._look_back_us() if is_dated and source.complete_from else EARLIEST_US
        self._mirror(columns, Span(since_us, self.end_us))
        self._settle(since_us, is_live=source.live or not is_dated)

    def _pull_observations(self, columns: Columns) -> None:
        is_afresh, since_us = self.source.complete_from is None, self._look_back_us()
        recent = list(_spans_back(self.end_us, since_us))
        for done, span in enumerate(recent):
            self._stretch(done, len(recent) - done, since_us)
            self._mirror(columns, span)
        self._settle(since_us, is_live=self.source.live)
        done = len(recent)
        # How far back to go depends on its events, which older rows may add to.
        while older := next(_spans_back(self._from_us, self._reach_us()), None):
            self._stretch(done, 0, older.until_us)
            self._mirror(columns, older)
            self.progress.remember(complete_from=from_microseconds(older.since_us))
            self._settle(since_us, is_live=self.source.live)
            done += 1
        if is_afresh:  # an earlier query may have given other events
            self.progress.remember(events=sorted(self.events))

    def _stretch(self, done: int, recent: int, since_us: int) -> None:
        missing_us = max(min(self._from_us, since_us) - self._reach_us(), 0)
        spans = done + recent + math.ceil(missing_us / SPAN_US)
        self.progress.stretch = (done / spans, (done + 1) / spans)

    @property
    def _from_us(self) -> int:
        moment = self.source.complete_from
        return to_microseconds(moment) if moment else self.now_us

    def _look_back_us(self) -> int:
        """Reckoned from where the rows ended, so that an outage leaves no gap."""
        source = self.source
        anchor_us = self._from_us
        if source.complete_through:
            anchor_us = min(to_microseconds(source.complete_through), self.now_us)
        since_us = anchor_us - source.look_back_days * DAY_US
        if source.complete_from:
            return max(since_us, self._from_us)
        return max(since_us, self._reach_us())

    def _reach_us(self) -> int:
        """Back to all that an experiment can read, and to any row that an earlier query left."""
        source = self.source
        own = Observation.objects.filter(imported_by=source.record_id)
        starts = [own.aggregate(first=Min("occurred_us"))["first"] or self.now_us]
        days = settings.MANYARM_RETENTION_DAYS or math.inf
        starts.append(self.now_us - min(LEAST_REACH_US, days * DAY_US))
        now = self.progress.pull.started_at
        for experiment in _still_measured(source, now):
            if not source.events or may_give(source, measured_events(experiment)):
                starts.append(needs_from_us(experiment.pk, experiment.started_at, now))
        return max(int(min(starts)), EARLIEST_US)

    def _settle(self, since_us: int, *, is_live: bool) -> None:
        """A database cannot tell a quiet hour from a late load, so its newest row is trusted, and
        no more. If the rows have gone, as while a table is rebuilt, nothing since is complete."""
        through_us = self.now_us if is_live else _newest_but_strays(self.newest_us)
        if through_us is None and self.source.complete_through:
            through_us = since_us
        self.progress.remember(
            complete_from=from_microseconds(min(self._from_us, since_us)),
            complete_through=None if through_us is None else from_microseconds(through_us),
        )

    def _mirror(self, columns: Columns, span: Span) -> None:
        self.progress.advance(0)
        bad = BadRows()
        try:
            mirror = MIRRORS[Source.Kind(self.source.kind)]
            mirror(self._frames(columns, span, bad), span, self.query.folder, bad, self.progress)
        finally:
            self.progress.note(bad)

    def _frames(self, columns: Columns, span: Span, bad: BadRows) -> Iterator[pl.DataFrame]:
        table, checker = self.query.fetch(columns, span), None
        if self.source.kind == Source.Kind.OBSERVATIONS:
            checker = Checker(self.now_us, self.source.experiment_id)
        for frame in self.query.read(table, columns, span, bad):
            times = frame["time_us"].cast(pl.Int64)
            kept = MOST_STRAYS + STEADY_ROWS
            newest = times.filter(times.is_between(EARLIEST_US, self.now_us)).top_k(kept)
            self.newest_us = sorted([*self.newest_us, *newest], reverse=True)[:kept]
            with self.progress.writing():
                self.progress.pull.read_rows += frame.height
            if checker:
                frame = checker.check(frame, bad)
                self.events.update(frame["event"].unique())
            yield frame


def _still_measured(source: Source, now: datetime) -> list[Experiment]:
    is_measured = (
        Q(status__in=Experiment.LIVE)
        | Q(is_followed=True)
        | Q(concluded_at__gt=now - LAST_ROWS_WAIT)
    )
    experiments = Experiment.objects.filter(is_measured, simulated=False, expired_at=None)
    return [one for one in experiments if source.experiment_id in (None, one.pk)]


def _newest_but_strays(times_us: list[int]) -> int | None:
    """A few rows after a long silence, such as misdated ones, do not show that a load has ended.

    A silence is long if it outlasts the steady rows before it, so a quiet table's are not.
    """
    for strays in range(len(times_us) - STEADY_ROWS, 0, -1):
        steady = times_us[strays : strays + STEADY_ROWS]
        silence_us = times_us[strays - 1] - steady[0]
        if silence_us > max(steady[0] - steady[-1], HOUR_US):
            return steady[0]
    return max(times_us, default=None)


def _spans_back(until_us: int, since_us: int) -> Iterator[Span]:
    for end_us in range(until_us, since_us, -SPAN_US):
        yield Span(max(end_us - SPAN_US, since_us), end_us)
