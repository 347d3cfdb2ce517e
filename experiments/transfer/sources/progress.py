"""A pull's record, and its right to write."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

import polars as pl
from django.db import transaction
from django.utils import timezone

from experiments.database.turns import taking_turns
from experiments.events.erased_ids import ErasedIds
from experiments.models.fields import from_microseconds
from experiments.models.sources import Pull, Source
from experiments.transfer.reading.errors import BadRows

from .errors import Overtaken, SourceError

KEPT_PULLS, KEPT_FAULTS = 50, 10
FEWEST_TO_BLAME_THE_QUERY = 20
_COUNTS = ("read_rows", "new_rows", "changed_rows", "removed_rows", "bad_rows")


@dataclass
class Progress:
    source: Source
    pull: Pull
    watch: Callable[[Pull], None]
    follows_a_whole_pull: bool
    erased: ErasedIds = field(default_factory=ErasedIds)
    # The part of the progress bar that the current span has.
    stretch: tuple[float, float] = (0, 1)

    @classmethod
    @transaction.atomic
    def begin(
        cls, source_id: int, now: datetime, watch: Callable[[Pull], None], *, yields: bool
    ) -> Self:
        """Unless this one `yields`, it overtakes any that seems to be running, and may be dead."""
        source = Source.objects.select_for_update(no_key=True).filter(pk=source_id).first()
        if source is None or (yields and source.last_pull and source.last_pull.is_alive):
            raise Overtaken
        was_whole = source.last_pull is not None and source.last_pull.state == Pull.State.DONE
        source.pulls.filter(state=Pull.State.RUNNING).update(state=Pull.State.CUT_SHORT)
        source.last_pull = source.pulls.create(started_at=now, updated_at=timezone.now())
        source.save(update_fields=["last_pull"])
        source.pulls.filter(
            pk__in=list(source.pulls.values_list("pk", flat=True)[KEPT_PULLS:])
        ).delete()
        return cls(source, source.last_pull, watch, was_whole)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction that no other pull, edit or erasure can cut across."""
        with taking_turns(), transaction.atomic():
            mine = Source.objects.filter(pk=self.source.pk, last_pull=self.pull)
            if not mine.select_for_update(no_key=True).values_list("pk"):
                raise Overtaken
            yield
            self.pull.updated_at = timezone.now()
            self.pull.save(update_fields=["updated_at", "progress", *_COUNTS])
        self.watch(self.pull)

    def remember(self, **values: Any) -> None:
        with self.writing():
            Source.objects.filter(pk=self.source.pk).update(**values)
        for name, value in values.items():
            setattr(self.source, name, value)

    def unsettle(self, since_us: int) -> None:
        """Call before changing rows: if the pull then dies, no window closes on half a change."""
        since, source = from_microseconds(since_us), self.source
        if source.complete_through and source.complete_from:
            since = max(since, source.complete_from)
            if since < source.complete_through:
                self.remember(complete_through=since)

    def advance(self, share: float) -> None:
        start, end = self.stretch
        with self.writing():
            self.pull.progress = start + share * (end - start)

    def without_erased(self, rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
        for name in columns:
            if erased := self.erased.among(rows[name]):
                rows = rows.filter(~pl.col(name).is_in(list(erased)))
        return rows

    def check_usable(self, good_rows: int, bad: BadRows) -> None:
        """Call before removing what the query no longer gives: a broken one gives nothing."""
        if not good_rows and bad.count >= FEWEST_TO_BLAME_THE_QUERY:
            raise SourceError(
                f"None of {bad.count:,} rows can be used. In the first, {bad.listed[0].cause} "
                "Mend the query, or leave such rows out with WHERE."
            )

    def note(self, bad: BadRows) -> None:
        self.pull.bad_rows += bad.count
        causes = dict.fromkeys([*self.pull.faults, *(row.cause for row in bad.listed)])
        self.pull.faults = list(causes)[:KEPT_FAULTS]

    def end(self, state: str, error: str = "") -> None:
        with self.writing():
            self.pull.state, self.pull.error = state, error
            self.pull.save()
