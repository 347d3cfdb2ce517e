"""Creating, changing and deleting sources. Values are plain JSON, with the experiment by key."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction

from experiments.audit import Kind, record_activity
from experiments.edits import changes_between, check_storable, check_version, find_named
from experiments.errors import Refused
from experiments.models import Experiment
from experiments.models.imports import Import
from experiments.models.sources import MAX_QUERY_LENGTH, Pull, Source

from .jobs import request_pull
from .query_text import fault_in_query, tidy_query

FIXED = ("key", "kind")
# After a change to one of these, the stored rows may not be what the query would give.
REREAD = ("connection", "query", "time_zone", "experiment")
SCHEDULE = ("live", "usual_delay_hours", "look_back_days", "every_hours", "time_limit_seconds")


def describe_source(source: Source) -> dict[str, Any]:
    values = {name: getattr(source, name) for name in (*FIXED, *REREAD, *SCHEDULE)}
    return values | {"experiment": source.experiment and source.experiment.key}


def draft_source(values: Mapping[str, Any]) -> Source:
    """Checked but not saved, to be tried."""
    source = Source()
    _fill(source, values, unique=False)
    return source


@transaction.atomic
def create_source(values: Mapping[str, Any], actor: str, now: datetime) -> Source:
    source = Source()
    _fill(source, values)
    source.record = _record_for(source, actor, now)
    source.events = source.shared_events = source.record.events
    source.save()
    text = f"Created the source {source}."
    record_activity(None, Kind.ITEM_CREATED, text, actor, now)
    request_pull(source, now)
    return source


def _record_for(source: Source, actor: str, now: datetime) -> Import:
    """A source that is made again under its old key takes over the rows that it left."""
    experiment = source.experiment if source.kind == Source.Kind.ASSIGNMENTS else None
    name = f"Source {source.key}"
    marks = {"name": name, "digest": name[:64], "kind": source.kind, "experiment": experiment}
    left = Import.objects.filter(**marks, state=Import.State.DONE, source=None).first()
    return left or Import.objects.create(
        **marks, state=Import.State.DONE, actor=actor, created_at=now, updated_at=now
    )


@transaction.atomic
def edit_source(
    source_id: int,
    values: Mapping[str, Any],
    actor: str,
    now: datetime,
    *,
    seen: Mapping[str, Any] | None = None,
    version: int | None = None,
) -> Source:
    source = Source.objects.select_for_update(no_key=True).get(pk=source_id)
    check_version(source, version)
    before = describe_source(source)
    values = changes_between(before, _tidied(values), seen)
    if not values:
        return source
    fixed = [*FIXED, *(["experiment"] if source.kind == Source.Kind.ASSIGNMENTS else [])]
    if locked := values.keys() & fixed:
        raise ValidationError(dict.fromkeys(locked, "This cannot change. Make a new source."))
    _fill(source, values)
    source.version += 1
    if values.keys() & REREAD:
        _forget_progress(source)
    source.save()
    changes = {name: [before[name], new] for name, new in values.items() if name != "query"}
    what = "the query of " if "query" in values else ""  # which viewers of the history may not read
    record_activity(
        None, Kind.ITEM_CHANGED, f"Changed {what}the source {source}.", actor, now, changes
    )
    request_pull(source, now)
    return source


@transaction.atomic
def read_again(source_id: int) -> None:
    """The next pull reads all of its history, for changes that are older than the look-back."""
    source = Source.objects.select_for_update(no_key=True).get(pk=source_id)
    _forget_progress(source)
    source.save()


def _forget_progress(source: Source) -> None:
    source.complete_from = source.complete_through = source.last_pull = None
    source.pulls.filter(state=Pull.State.RUNNING).update(state=Pull.State.CUT_SHORT)


@transaction.atomic
def delete_source(source: Source, actor: str, now: datetime) -> None:
    """Its rows stay, as an import that can be undone."""
    current = Source.objects.select_for_update(no_key=True).filter(pk=source.pk).first()
    if current is None:
        raise Refused("It has been deleted already.")
    Import.objects.filter(pk=current.record_id).update(
        events=current.events, message=f"The rows that the deleted source {current} had pulled."
    )
    record_activity(None, Kind.ITEM_DELETED, f"Deleted the source {current}.", actor, now)
    current.delete()


def _tidied(values: Mapping[str, Any]) -> dict[str, Any]:
    check_storable(values)
    tidied = dict(values)
    if "query" in values:
        tidied["query"] = tidy_query(values["query"])
    if "connection" in values:
        tidied["connection"] = values["connection"].lower()
    return tidied


def _fill(source: Source, values: Mapping[str, Any], *, unique: bool = True) -> None:
    for name, value in _tidied(values).items():
        if name == "experiment" and value:
            value = find_named(Experiment, name, key=value)
        setattr(source, name, value)
    errors: dict[str, Any] = {}
    try:
        state = [field.name for field in Source._meta.fields if not field.editable]
        source.full_clean(exclude=state, validate_unique=unique)
    except ValidationError as error:
        errors = error.message_dict
    if errors := dict(_misfits(source)) | errors:
        raise ValidationError(errors)


def _misfits(source: Source) -> Iterator[tuple[str, str]]:
    if source.connection not in settings.MANYARM_CONNECTIONS:
        # What was given is not repeated, as it may be a URL with a password.
        known = ", ".join(settings.MANYARM_CONNECTIONS) or "none yet"
        yield "connection", f"Give the NAME of a MANYARM_SOURCE_NAME setting. There are: {known}."
    if len(source.query) > MAX_QUERY_LENGTH:
        yield "query", f"A query may have at most {MAX_QUERY_LENGTH:,} characters."
    elif fault := fault_in_query(source.query):
        yield "query", fault
    try:
        ZoneInfo(source.time_zone)
    except (KeyError, ValueError, OSError):
        yield "time_zone", "Give a zone name such as Europe/Paris."
    experiment = source.experiment
    if source.kind == Source.Kind.LINKS and experiment:
        yield "experiment", "Links hold in every experiment, so leave this empty."
    if source.kind == Source.Kind.ASSIGNMENTS and experiment is None:
        yield "experiment", "Name the experiment whose assignments these are."
    elif source.kind == Source.Kind.ASSIGNMENTS and experiment and experiment.is_pool:
        yield "experiment", "Only Manyarm can split a pool, so no source can give its assignments."
    elif source.kind == Source.Kind.ASSIGNMENTS and experiment and experiment.is_always_on:
        yield "experiment", "Only Manyarm draws an always-on experiment's units."
