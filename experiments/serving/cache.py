"""What serving needs to know about experiments and keys, cached in each process.

A change made on this host is seen by the next request, and one made on another host within
`FRESH_SECONDS`.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from django.db import OperationalError

from experiments.access.keys import digest
from experiments.database import change_signal, writer
from experiments.models import ApiKey, Experiment, Period
from experiments.models.fields import to_microseconds
from manyarm_rules.contexts import context_picker
from manyarm_rules.evaluator import Attributes, Evaluator, Picker, ServedArm
from manyarm_rules.spec import Spec

from .pools import allocate
from .spec import load_specs

FRESH_SECONDS = 1.0


class Served(Evaluator):
    """An experiment's evaluator, with what only the server knows: pools and earlier periods."""

    def __init__(self, experiment: Experiment, spec: Spec) -> None:
        super().__init__(spec)
        self.id: int = experiment.pk
        # An always-on spec leaves out retired arms, so an arm's place in it is not its index.
        self.indices = [arm.index for arm in experiment.listed_arms()]
        self.arms_by_index = dict(zip(self.indices, self.arms, strict=True))
        self.arms_ever = len(experiment.period.weights) if experiment.period else 0
        self.pick_in_pool: Picker | None = None
        if self.pool and self.period:
            split = allocate(self.salt, self.period, experiment.members, spec["weights"])
            self.pick_in_pool = split.get
        self._earlier_pickers: dict[int, Callable[[str, Attributes | None], int]] = {}
        self._ends_us: dict[int, int] = {}

    def arm_at(self, index: int) -> ServedArm:
        """The arm that a stored row names."""
        if index not in self.arms_by_index:
            raise OperationalError("Another host has just added this unit's arm.")
        return self.arms_by_index[index]

    def period_ended_us(self, period: int) -> int:
        """For an earlier period. It may query, so it belongs on the writer's thread."""
        if period not in self._ends_us:
            following = Period.objects.get(experiment=self.id, number=period + 1)
            self._ends_us[period] = to_microseconds(following.started_at)
        return self._ends_us[period]

    def pick_in_period(self, period: int, attributes: Attributes | None, unit: str) -> int | None:
        """The unit's arm by the weights of an earlier period, from 1 up to the current one.

        It may query, so it belongs on the writer's thread.
        """
        if period not in self._earlier_pickers:
            found = Period.objects.get(experiment=self.id, number=period)
            self._earlier_pickers[period] = context_picker(self.salt, found.context_weights)
        arm = self.arms_by_index.get(self._earlier_pickers[period](unit, attributes))
        return arm.index if arm else None


@dataclass(frozen=True, slots=True)
class Credential:
    id: int
    name: str
    scope: str
    origins: frozenset[str]


class ServingCache:
    """One reading of which experiments and keys exist. Experiments load when first asked for."""

    def __init__(self, previous: "ServingCache | None") -> None:
        self.signal = change_signal.read()
        self.expires = time.monotonic() + FRESH_SECONDS
        # The salt tells a new experiment from a deleted one that had the same key.
        columns = "key", "salt", "revision", "id", "group_id", "status"
        rows = list(Experiment.objects.order_by().values_list(*columns, named=True))
        self.revisions = {row.key: (row.salt, row.revision) for row in rows}
        grouped = [row for row in rows if row.group_id and row.status in Experiment.LIVE]
        # By experiment id, the other live experiments of its exclusion group.
        self.rivals = {
            row.id: [one.id for one in grouped if one.group_id == row.group_id and one is not row]
            for row in grouped
        }
        self._credentials = {
            key.digest: Credential(key.pk, key.name, key.scope, frozenset(key.origins))
            for key in ApiKey.objects.filter(revoked_at=None)
        }
        self._served: dict[str, Served] = {
            key: served
            for key, served in (previous._served.copy().items() if previous else ())
            if previous and previous.revisions[key] == self.revisions.get(key)
        }

    def credential(self, secret: str) -> Credential | None:
        return self._credentials.get(digest(secret))

    def experiment(self, key: str) -> Served | None:
        served = self._served.get(key)
        if served is None and key in self.revisions:
            writer.call(lambda: self._load([key]))
            served = self._served.get(key)
        return served

    def experiments(self) -> list[Served]:
        if missing := list(self.revisions.keys() - self._served.keys()):
            writer.call(lambda: self._load(missing))
        return [self._served[key] for key in sorted(self._served)]

    def _load(self, keys: list[str]) -> None:
        found = Experiment.objects.filter(key__in=[key for key in keys if key not in self._served])
        for experiment, spec in load_specs(found):
            self._served[experiment.key] = Served(experiment, spec)


_current: ServingCache | None = None
_refreshing = threading.Lock()


def current() -> ServingCache:
    global _current
    if _current is None or _is_stale(_current):
        with _refreshing:
            if _current is None or _is_stale(_current):
                _current = writer.call(lambda: ServingCache(_current))
    return _current


def _is_stale(cached: ServingCache) -> bool:
    return cached.signal != change_signal.read() or time.monotonic() > cached.expires
