"""First exposures from a file: another tool's, or those of an export."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import starmap
from typing import Any

import msgspec
from django.db.models import QuerySet

from experiments.design import lifecycle
from experiments.durations import DAY_US, SECOND_US
from experiments.errors import Refused
from experiments.models import Assignment, Experiment
from experiments.models.fields import from_microseconds, to_microseconds
from experiments.models.imports import Import
from experiments.serving.assignment_store import (
    LOOK_ONLY,
    AssignmentRow,
    store_assignments,
    store_sifted,
)
from experiments.serving.inputs import check_time, clean_details, clean_id
from experiments.transfer.bundles import PeriodState
from experiments.transfer.reading.labels import finder
from experiments.transfer.reading.records import Record, in_batches
from experiments.wording import listed, quoted
from manyarm_rules.accounts import account_finder

from . import history
from .accounts import arms_of_accounts, with_accounts
from .loader import Loader, check_past

MAX_PERIODS = 100_000

SAME_WEIGHT = 0.01
PERSONALISED = (
    "Units of one arm and period have different weights here, as in a personalised experiment. "
    "Without its contexts the arms could not be compared fairly. Import its bundle instead."
)


class FileRow(msgspec.Struct, gc=False):
    """Rows wait on disk as plain tuples in this order, which pickle faster."""

    line: int
    unit: str
    round: int
    arm: int
    period: int  # 0 if the file names none
    exposed_us: int
    attributes: dict[str, Any] | None
    precision_us: int | None


class AssignmentLoader(Loader):
    kind = "assignments"

    def __init__(
        self,
        experiment_id: int,
        arms: Sequence[str],
        periods: int,
        pool: bool,
        now_us: int,
        *,
        is_bundle: bool = False,
        randomise_by: str = "",
    ) -> None:
        """`periods` is the highest period that a row may name."""
        super().__init__()
        self.experiment_id, self.arms = experiment_id, arms
        self.periods, self.pool, self.now_us = periods, pool, now_us
        self._check_time = partial(check_time, name="the time") if is_bundle else check_past
        self.starts_us: list[int] = []
        self._find = finder(arms)
        self.randomise_by, self._account_of = randomise_by, account_finder(randomise_by)
        # The file's own history: first exposures by named period and by day, and named weights.
        self.named: dict[int, int] = {}
        self.days: dict[int, int] = {}
        self.weights: dict[tuple[int, int], float] = {}
        self.is_personalised = False  # one arm had several weights within one period

    def prepare(self, record: Record) -> tuple[str, int, tuple]:
        if (arm := self._find(record.label)) is None:
            raise ValueError(
                f"there is no arm {quoted(record.label)}. The arms are {listed(self.arms)}."
            )
        unit = clean_id(record.unit, "the unit")
        exposed_us = self._check_time(record.time_us, self.now_us)
        has_details = record.json or record.kept
        attributes = clean_details(record.details(), "attributes") if has_details else None
        if self.randomise_by and not self._account_of(attributes):
            raise ValueError(
                f"it names no account. Keep a column {quoted(self.randomise_by)} as an attribute, "
                "since the experiment is randomised by it."
            )
        period = int(record.period or 0)
        if record.period is not None or self.pool:
            if not (1 <= period <= self.periods and 0 <= (record.value or 0) <= 1):
                raise ValueError(
                    f"the period must be from 1 to {self.periods:,}, and its weight from 0 to 1."
                )
            weight = record.value or 0.0
            if weight and abs(weight - (self.weights.get((period, arm)) or weight)) > SAME_WEIGHT:
                self.is_personalised = True
            self.weights[period, arm] = weight
        firsts, span = (self.named, period) if period else (self.days, exposed_us // DAY_US)
        if exposed_us <= firsts.get(span, exposed_us):
            firsts[span] = exposed_us
        round = period if self.pool else 0  # a pool gives its members new arms each period
        # The start of its second loses no outcome, and moves the window's end too little to matter.
        precision_us = record.precision_us if (record.precision_us or 0) > SECOND_US else None
        row = (record.line, unit, round, arm, period, exposed_us, attributes, precision_us)
        return f"{unit}\x01{round}", exposed_us, row

    def sift(self, items: Iterator[Any]) -> Iterator[list[tuple]]:
        rows = self._first_exposures(starmap(FileRow, items))
        if self.randomise_by:
            rows = self._sharing_arms(rows)
        for batch in in_batches(rows, self.batch_rows):
            looks = [
                AssignmentRow(self.experiment_id, row.unit, row.round, LOOK_ONLY, 0, 0, None)
                for row in batch
            ]
            new, going = [], self._superseded(batch)
            for row, found in zip(batch, store_assignments(looks), strict=True):
                if not found or (row.unit, row.round) in going:
                    new.append(msgspec.structs.astuple(row))
                elif found.arm != row.arm:
                    self._two_arms(row, found.arm, "as already stored")
            yield new

    def _superseded(self, batch: list[FileRow]) -> set[tuple[str, int]]:
        if not self.superseded:
            return set()
        stored = Assignment.objects.filter(
            experiment=self.experiment_id,
            unit__in=[row.unit for row in batch],
            imported_by__in=self.superseded,
        )
        return set(stored.values_list("unit", "round"))

    def _first_exposures(self, rows: Iterator[FileRow]) -> Iterator[FileRow]:
        first = None
        for row in rows:
            if first is None or row.unit != first.unit or row.round != first.round:
                first = row
                yield row
            elif row.arm != first.arm:
                self._two_arms(row, first.arm, f"on line {first.line}")

    def _staying(self) -> QuerySet[Assignment]:
        units = Assignment.objects.filter(experiment=self.experiment_id)
        return units.exclude(imported_by__in=self.superseded)

    def _sharing_arms(self, rows: Iterator[FileRow]) -> Iterator[FileRow]:
        firsts = {key: (arm, 0) for key, arm in arms_of_accounts(self._staying()).items()}
        for row in rows:
            account = self._account_of(row.attributes) or ""
            arm, line = firsts.setdefault(account, (row.arm, row.line))
            if arm == row.arm:
                yield row
                continue
            self.bad.note(
                row.line,
                f"account {quoted(account)} is in two arms: {quoted(self.arms[row.arm])} here, and "
                f"{quoted(self.arms[arm])} {f'on line {line}' if line else 'as already stored'}.",
            )

    def _two_arms(self, row: FileRow, other: int, where: str) -> None:
        self.bad.note(
            row.line,
            f"unit {quoted(row.unit)} is in two arms: {quoted(self.arms[row.arm])} here, and "
            f"{quoted(self.arms[other])} {where}.",
        )

    def store_rows(self, rows: list[Any]) -> None:
        new = []
        for _, unit, round, arm, named, exposed_us, details, precision_us in rows:
            period = named or history.period_at(self.starts_us, exposed_us)
            new.append(
                AssignmentRow(
                    self.experiment_id,
                    unit,
                    round,
                    arm,
                    period,
                    exposed_us,
                    details,
                    precision_us,
                    imported_by_id=self.import_id,
                )
            )
        store_sifted(with_accounts(new, self.randomise_by))

    def ids_in(self, row: Any) -> list[str]:
        return [FileRow(*row).unit]


def loader_for(experiment: Experiment, now: datetime) -> AssignmentLoader:
    _require_open(experiment)
    periods = experiment.periods.count() if history.has_units(experiment) else MAX_PERIODS
    arms = [arm.key for arm in experiment.arms.all()]
    return AssignmentLoader(
        experiment.pk,
        arms,
        periods,
        experiment.is_pool,
        to_microseconds(now),
        randomise_by=experiment.randomise_by,
    )


def make_ready(job: Import, loader: AssignmentLoader, now: datetime) -> None:
    """An experiment with no units takes its start and its periods from the file."""
    with lifecycle.locked(loader.experiment_id) as experiment:
        _require_open(experiment)
        keys = list(experiment.arms.values_list("key", flat=True))
        if keys[: len(loader.arms)] != list(loader.arms):
            raise Refused("The experiment's arms changed while the file was being checked.")
        if not history.has_units(experiment):
            if loader.is_personalised:
                raise Refused(PERSONALISED)
            planned = history.planned_weights(experiment)
            periods = _named_periods(loader, planned) or [
                PeriodState(from_microseconds(start_us), planned, imported=True)
                for start_us in sorted(loader.days.values())
            ]
            before = msgspec.to_builtins(history.adopt(experiment, periods, now))
            # An import that was cut short before its first row has kept the true state.
            earlier = Import.objects.filter(experiment=experiment, kind=job.kind)
            if not earlier.filter(before__isnull=False).exists():
                Import.objects.filter(pk=job.pk).update(before=before)
        loader.starts_us = history.period_starts(experiment)


def _require_open(experiment: Experiment) -> None:
    if experiment.is_always_on:
        raise Refused(
            f"{experiment} is always on, so only Manyarm draws its units. To move one between "
            "installations, import its bundle."
        )
    if experiment.status == Experiment.Status.CONCLUDED or experiment.archived_at:
        raise Refused(f"{experiment} is concluded or archived, so it takes no more units.")


def _named_periods(loader: AssignmentLoader, planned: list[float]) -> list[PeriodState]:
    """An arm with no unit in a period has no weight in the file: such arms share what is left."""
    periods = []
    start_us = loader.now_us
    for number in range(max(loader.named, default=0), 0, -1):
        start_us = min(start_us, loader.named.get(number, start_us))
        known = [loader.weights.get((number, arm)) for arm in range(len(planned))]
        left = max(0.0, 1 - sum(filter(None, known))) / max(known.count(None), 1)
        weights = [left if weight is None else weight for weight in known]
        periods.append(
            PeriodState(from_microseconds(start_us), weights if any(weights) else planned)
        )
    return periods[::-1]
