"""What an SDK needs to evaluate experiments in its own process."""

import hashlib
from functools import lru_cache
from typing import Any

import msgspec
from django.db.models import Exists, OuterRef
from msgspec import Struct

from experiments.database import writer
from experiments.models import Assignment, Experiment
from manyarm_rules.spec import Spec

from . import cache
from .spec import load_specs


class ExperimentConfig(Spec):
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
    experiments = [
        ExperimentConfig(**spec, has_units=experiment.pk not in without_units)
        for experiment, spec in load_specs(Experiment.objects.order_by("key"))
    ]
    content = msgspec.json.encode(Config(experiments))
    return content, f'"{hashlib.sha256(content).hexdigest()[:32]}"'
