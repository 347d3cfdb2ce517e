"""What an SDK needs to evaluate experiments in its own process."""

import hashlib
from functools import lru_cache
from typing import Any

import msgspec
from django.db.models import Exists, OuterRef
from msgspec import Struct

from experiments.database import writer
from experiments.models import Assignment, Experiment
from manyarm_rules import HASH_VERSION

from . import cache


class ArmConfig(Struct):
    key: str
    payload: Any
    retired: bool


class ExperimentConfig(Struct):
    key: str
    hash_version: int
    status: str
    salt: str
    period: int | None
    weights: list[float]
    arms: list[ArmConfig]
    chosen_arm: str | None
    traffic: float
    targeting: dict[str, Any] | None
    group: tuple[str, float, float] | None
    testers: dict[str, str]
    pool: bool
    has_units: bool


class Config(Struct):
    experiments: list[ExperimentConfig]


def current_config() -> tuple[bytes, str]:
    """The `Config` as JSON, and its ETag. It is built again only when something has changed."""
    revisions = frozenset(cache.current().revisions.items())
    return writer.call(lambda: _encoded(revisions, _without_units()))


def _without_units() -> frozenset[int]:
    """The experiments that a store which starts now would have seen from their first unit."""
    enrolled = Exists(Assignment.objects.filter(experiment=OuterRef("pk")))
    unfinished = Experiment.objects.exclude(status=Experiment.Status.CONCLUDED).order_by()
    return frozenset(unfinished.filter(~enrolled).values_list("pk", flat=True))


@lru_cache(maxsize=1)
def _encoded(revisions: frozenset[Any], without_units: frozenset[int]) -> tuple[bytes, str]:
    experiments = Experiment.objects.select_related("period", "group").order_by("key")
    config = Config(
        [
            _describe(experiment, experiment.pk not in without_units)
            for experiment in experiments.prefetch_related("arms", "testers")
        ]
    )
    content = msgspec.json.encode(config)
    return content, f'"{hashlib.sha256(content).hexdigest()[:32]}"'


def _describe(experiment: Experiment, has_units: bool) -> ExperimentConfig:
    arms, period, group = experiment.arms.all(), experiment.period, experiment.group
    keys: dict[int | None, str] = {arm.pk: arm.key for arm in arms}
    start = experiment.group_start
    return ExperimentConfig(
        key=experiment.key,
        hash_version=HASH_VERSION,
        status=experiment.status,
        salt=experiment.salt,
        period=period.number if period else None,
        weights=period.weights if period else [],
        arms=[ArmConfig(arm.key, arm.payload, arm.retired_at is not None) for arm in arms],
        chosen_arm=keys.get(experiment.chosen_arm_id),
        traffic=experiment.traffic,
        targeting=experiment.targeting or None,
        group=(group.salt, start, start + experiment.group_share) if group else None,
        testers={tester.unit: keys[tester.arm_id] for tester in experiment.testers.all()},
        pool=experiment.is_pool,
        has_units=has_units,
    )
