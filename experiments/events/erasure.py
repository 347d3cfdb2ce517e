"""Erasing one person's data: a unit, and every id that is linked to it."""

import json
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.db.models import Q
from django.db.models.functions import Cast

from experiments.audit import Kind, record_activity
from experiments.design.lifecycle import locked
from experiments.models import (
    Activity,
    Assignment,
    Conflict,
    Experiment,
    LinkedId,
    Observation,
    Snapshot,
    Tester,
)
from experiments.models.imports import Import
from experiments.models.reports import Message
from experiments.serving.inputs import clean_id
from experiments.serving.links import linked_ids
from experiments.wording import quoted

ERASED = "[erased]"
# Health problems and an import's bad rows quote ids, and their texts are kept in these.
QUOTING: list[tuple[type[models.Model], str]] = [
    (Snapshot, "results_json"),
    (Activity, "text"),
    (Message, "content"),
    (Import, "faults"),
    (Import, "message"),
]


@dataclass(frozen=True)
class Erasure:
    """What is held about a person, or was until it was erased."""

    ids: list[str]
    assignments: int
    observations: int
    testers: int
    experiments: list[str]
    still_in_targeting: list[str]


def survey(unit: str) -> Erasure:
    """Changes nothing. Targeting is only reported: an edit to it could let everyone in."""
    try:
        ids = linked_ids(clean_id(unit, "An id"))
    except ValueError as error:
        raise ValidationError({"unit": str(error)}) from None
    assignments = _of_units(Assignment, ids)
    testers = Tester.objects.filter(unit__in=ids)
    pools = _mentioning(Experiment, "members", ids)
    targeted = _mentioning(Experiment, "targeting", ids)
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
        experiments=sorted(keys),
        still_in_targeting=sorted(
            experiment.key
            for experiment in targeted
            if ids.intersection(_targeted_values(experiment.targeting))
        ),
    )


def erase(unit: str, actor: str, now: datetime) -> Erasure:
    """Live experiments drop the unit at their next update. Finished results keep their sums."""
    found = survey(unit)
    ids = set(found.ids)
    # The searches are slow, so they stay outside the transaction. They also come first:
    # once the links are gone, a second try could not find the other ids.
    _erase_from_history(ids)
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
        Observation.with_removed.filter(unit__in=ids).delete()
        LinkedId.objects.filter(unit__in=ids).delete()
        record_activity(None, Kind.ERASED, "Erased one unit's data.", actor, now)
    return found


def _of_units(model: type[models.Model], ids: set[str]) -> models.QuerySet[Any]:
    """Naming every experiment lets the index that starts with it find the rows."""
    experiments = list(Experiment.objects.values_list("pk", flat=True))
    return model._default_manager.filter(experiment__in=experiments, unit__in=ids)


def _erase_from_history(ids: set[str]) -> None:
    def in_edit(changes: dict[str, Any]) -> dict[str, Any]:
        for testers in changes.get("testers", ()):
            for tester in testers:
                tester["unit"] = ERASED if tester["unit"] in ids else tester["unit"]
        return changes | {
            name: _map_texts(changes[name], lambda text: ERASED if text in ids else text)
            for name in changes.keys() & {"members", "targeting"}
        }

    def unquoted(text: str) -> str:
        for quote in quotes:
            text = text.replace(quote, f"“{ERASED}”")
        return text

    for edit in list(_mentioning(Activity, "changes", ids)):
        Activity.objects.filter(pk=edit.pk).update(changes=in_edit(edit.changes))
    quotes = {*(f"“{one}”" for one in ids), *map(quoted, ids)}
    for model, field in QUOTING:
        for pk in list(_mentioning(model, field, quotes).values_list("pk", flat=True)):
            row = model._default_manager.filter(pk=pk)
            for value in list(row.values_list(field, flat=True)):
                row.update(**{field: _map_texts(value, unquoted)})


def _mentioning(model: type[models.Model], field: str, texts: set[str]) -> models.QuerySet[Any]:
    """Rows that may hold one of the texts, however the database spells them in JSON."""
    spellings = texts | {
        json.dumps(text, ensure_ascii=escaped)[1:-1] for text in texts for escaped in (True, False)
    }
    anywhere = Q.create([("as_text__contains", text) for text in spellings], Q.OR)
    return model._default_manager.alias(as_text=Cast(field, models.TextField())).filter(anywhere)


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _map_texts(part, change) for name, part in value.items()}
    if isinstance(value, list):
        return [_map_texts(part, change) for part in value]
    return change(value) if isinstance(value, str) else value


def _targeted_values(targeting: dict[str, Any] | None) -> Iterator[str]:
    for condition in (targeting or {}).get("conditions", ()):
        value = condition.get("value")
        yield from _targeted_values(condition)
        if value is not None:
            yield from map(str, value if isinstance(value, list) else [value])
