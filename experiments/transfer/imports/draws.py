"""Assignments for an always-on experiment, in which each of a unit's exposures is a new draw."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import starmap
from typing import Any

import msgspec

from experiments.models import Assignment
from experiments.transfer.reading.records import in_batches

from .assignments import AssignmentLoader, FileRow


class DrawLoader(AssignmentLoader):
    """A draw is known by its unit and its time. Rows come sorted by both."""

    def sift(self, items: Iterator[Any]) -> Iterator[list[tuple]]:
        last = None
        for batch in in_batches(starmap(FileRow, items), self.batch_rows):
            arms, rounds = self._stored({row.unit for row in batch})
            if last:
                arms.setdefault((last.unit, last.exposed_us), last.arm)
                rounds[last.unit] = max(rounds[last.unit], last.round)
            new = []
            for row in batch:
                arm = arms.get((row.unit, row.exposed_us))
                if arm is None:
                    # From 1, as a first assignment is dropped if a linked id has one.
                    rounds[row.unit] = row.round = rounds[row.unit] + 1
                    arms[row.unit, row.exposed_us], last = row.arm, row
                    new.append(msgspec.structs.astuple(row))
                elif arm != row.arm:
                    self._two_arms(row, arm, "at the same moment")
            yield new

    def _stored(self, units: set[str]) -> tuple[dict[tuple[str, int], int], dict[str, int]]:
        """Their arms by unit and time, and each unit's highest round."""
        arms, rounds = {}, defaultdict[str, int](int)
        stored = Assignment.objects.filter(experiment=self.experiment_id, unit__in=units)
        columns = "unit", "exposed_us", "arm", "round", "imported_by"
        for unit, exposed_us, arm, round, imported_by in stored.values_list(*columns):
            rounds[unit] = max(rounds[unit], round)
            if imported_by not in self.superseded:
                arms[unit, exposed_us] = arm
        return arms, rounds
