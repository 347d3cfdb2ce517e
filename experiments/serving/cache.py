"""What serving needs to know about experiments and keys, cached in each process.

A change made on this host is seen by the next request, and one made on another host within
`FRESH_SECONDS`.
"""

import threading
import time
from dataclasses import dataclass, field
from typing import Any

from experiments.access.keys import digest
from experiments.database import change_signal, writer
from experiments.models import ApiKey, Experiment, Period
from manyarm_rules import Gate, edges

from .pools import allocate

FRESH_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class ServedArm:
    key: str
    payload: Any
    retired: bool


@dataclass(frozen=True, slots=True)
class Served:
    id: int
    key: str
    status: str
    salt: str
    gate: Gate
    arms: tuple[ServedArm, ...]
    period: int
    edges: tuple[float, ...]
    chosen: int
    testers: dict[str, int]
    pool: dict[str, int] | None
    _past_edges: dict[int, tuple[float, ...]] = field(default_factory=dict)

    def edges_of(self, period: int) -> tuple[float, ...]:
        """The arms' stretches in an earlier period, from 1 up to the current one."""
        if period not in self._past_edges:
            found = Period.objects.filter(experiment=self.id, number=period)
            self._past_edges[period] = edges(writer.call(found.get).weights)
        return self._past_edges[period]


@dataclass(frozen=True, slots=True)
class Credential:
    id: int
    name: str
    scope: str
    origins: frozenset[str]


class ServingCache:
    """One reading of which experiments and keys exist. Experiments load when first asked for."""

    def __init__(self, previous: "ServingCache | None") -> None:
        self.stamp, self.expires = change_signal.read(), time.monotonic() + FRESH_SECONDS
        # The salt tells a new experiment from a deleted one that had the same key.
        self.revisions = {
            key: (salt, revision)
            for key, salt, revision in Experiment.objects.order_by().values_list(
                "key", "salt", "revision"
            )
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
        # Arms are read after the period, so there is always an arm for each of its weights.
        found = Experiment.objects.filter(key__in=[key for key in keys if key not in self._served])
        for experiment in found.select_related("period", "group").prefetch_related(
            "arms", "testers"
        ):
            self._served[experiment.key] = _serve(experiment)


_current: ServingCache | None = None
_refreshing = threading.Lock()


def current() -> ServingCache:
    global _current
    if _current is None or _is_stale(_current):
        with _refreshing:
            if _current is None or _is_stale(_current):
                _current = writer.call(lambda: ServingCache(_current))
    return _current


def _is_stale(catalog: ServingCache) -> bool:
    return catalog.stamp != change_signal.read() or time.monotonic() > catalog.expires


def _serve(experiment: Experiment) -> Served:
    arms, period = list(experiment.arms.all()), experiment.period
    indexes = {arm.pk: arm.index for arm in arms}
    return Served(
        id=experiment.pk,
        key=experiment.key,
        status=experiment.status,
        salt=experiment.salt,
        gate=Gate(
            experiment.salt,
            experiment.traffic,
            experiment.targeting,
            experiment.group.salt if experiment.group else None,
            experiment.group_start,
            experiment.group_start + experiment.group_share,
        ),
        arms=tuple(ServedArm(arm.key, arm.payload, arm.retired_at is not None) for arm in arms),
        period=period.number if period else 0,
        edges=edges(period.weights) if period else (),
        chosen=indexes.get(experiment.chosen_arm_id or 0, 0),
        testers={tester.unit: indexes[tester.arm_id] for tester in experiment.testers.all()},
        pool=allocate(experiment.salt, period.number, experiment.members, period.weights)
        if period and experiment.is_pool
        else None,
    )
