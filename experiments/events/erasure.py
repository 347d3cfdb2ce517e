"""Erasing one person's data: a unit, and every id that is linked to it."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models, transaction

from experiments.audit import Kind, record_activity
from experiments.design.lifecycle import locked
from experiments.models import (
    Account,
    Assignment,
    Conflict,
    Experiment,
    LinkedId,
    Observation,
    Tester,
)
from experiments.serving.inputs import clean_id
from experiments.serving.links import linked_ids

from .erased_ids import remember_erased
from .stored_files import uploads_holding
from .traces import erase_traces, forget_undo_entries, mentioning


@dataclass(frozen=True)
class Erasure:
    """What is held about a person, or was until it was erased."""

    ids: list[str]
    assignments: int
    observations: int
    testers: int
    uploads: int  # stored files that may hold one of the ids
    experiments: list[str]
    still_in_targeting: list[str]


def survey(unit: str) -> Erasure:
    """Changes nothing. Targeting and rules are only reported: an edit could let everyone in."""
    try:
        ids = linked_ids(clean_id(unit, "An id"))
    except ValueError as error:
        raise ValidationError({"unit": str(error)}) from None
    assignments = _of_units(Assignment, ids)
    testers = Tester.objects.filter(unit__in=ids)
    pools = mentioning(Experiment, "members", ids)
    targeted = mentioning(Experiment, "targeting", ids)
    ruled = mentioning(Experiment, "rule", ids)
    keys = {
        *assignments.values_list("experiment__key", flat=True),
        *testers.values_list("experiment__key", flat=True),
        *(pool.key for pool in pools if ids.intersection(pool.members)),
    }
    return Erasure(
        ids=sorted(ids),
        assignments=assignments.count(),
        observations=Observation.objects.filter(unit__in=ids).count(),
        testers=testers.count(),
        uploads=len(uploads_holding(ids)),
        experiments=sorted(keys),
        still_in_targeting=sorted(
            {
                experiment.key
                for experiment in (*targeted, *ruled)
                for group in (experiment.targeting, *(line["when"] for line in experiment.rule))
                if ids.intersection(_targeted_values(group))
            }
        ),
    )


def erase(unit: str, actor: str, now: datetime) -> Erasure:
    """Live experiments drop the unit at their next update. Finished results keep their sums."""
    found = survey(unit)
    ids = set(found.ids)
    # The searches are slow, so they stay outside the transaction. They also come first:
    # once the links are gone, a second try could not find the other ids.
    remember_erased(ids)
    erase_traces(ids, now)
    with transaction.atomic():
        touched = Experiment.objects.filter(key__in=found.experiments).order_by("pk")
        for pk in touched.values_list("pk", flat=True):
            with locked(pk) as experiment:
                # A stand-in keeps the pool's size, on which the other members' shares depend.
                experiment.members = [
                    f"erased-{secrets.token_hex(6)}" if member in ids else member
                    for member in experiment.members
                ]
                experiment.erasures += 1
                experiment.tallies.all().delete()
                record_activity(experiment, Kind.ERASED, "Erased one unit's data.", actor, now)
        for model in (Assignment, Conflict, Tester):
            _of_units(model, ids).delete()
        _erase_own_accounts(ids)
        Observation.with_removed.filter(unit__in=ids).delete()
        LinkedId.objects.filter(unit__in=ids).delete()
        forget_undo_entries(ids)
        record_activity(None, Kind.ERASED, "Erased one unit's data.", actor, now)
    return found


def _erase_own_accounts(ids: set[str]) -> None:
    """A personal account may bear its user's id. One that has other users keeps its arm."""
    experiments = list(Experiment.objects.exclude(randomise_by="").values_list("pk", flat=True))
    for account in Account.objects.filter(experiment__in=experiments, key__in=ids):
        users = Assignment.objects.filter(experiment=account.experiment_id, account=account)
        if not users.exists():
            account.delete()


def _of_units(model: type[models.Model], ids: set[str]) -> models.QuerySet[Any]:
    """Naming every experiment lets the index that starts with it find the rows."""
    experiments = list(Experiment.objects.values_list("pk", flat=True))
    return model._default_manager.filter(experiment__in=experiments, unit__in=ids)


def _targeted_values(targeting: dict[str, Any] | None) -> Iterator[str]:
    for condition in (targeting or {}).get("conditions", ()):
        value = condition.get("value")
        yield from _targeted_values(condition)
        if value is not None:
            yield from map(str, value if isinstance(value, list) else [value])
