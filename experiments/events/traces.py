"""Erasing ids from wherever they are only mentioned: messages, history, uploads and imports."""

import json
import re
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from django.db import models, transaction
from django.db.models import Q
from django.db.models.functions import Cast
from django.utils.crypto import salted_hmac

from experiments.models import Activity, Dismissal, Ruling, Run, Snapshot
from experiments.models.imports import KEEP_UPLOADS, Import, UndoEntry, Upload
from experiments.models.reports import Delivery, Message
from experiments.models.sources import Pull
from experiments.wording import printable

from .stored_files import uploads_holding

ERASED = "[erased]"
# Columns of sentences, or of JSON that holds some.
TEXTS: list[tuple[type[models.Model], str]] = [
    (Snapshot, "results_json"),
    (Activity, "text"),
    (Activity, "changes"),
    (Dismissal, "note"),
    (Ruling, "note"),
    (Message, "content"),
    (Delivery, "errors"),
    (Run, "error"),
    (Pull, "error"),
    (Pull, "faults"),
    *((Import, name) for name in ("name", "options", "faults", "notes", "message", "events")),
]
# In results and reports, these hold sentences and a segment's value. Others name arms and metrics.
_PROSE = {"text", "summary", "value", "cause"}
# By column, where not all of its JSON is prose. The history keeps a ruling's note as a change.
_PROSE_IN = {"results_json": _PROSE, "content": _PROSE, "changes": {"note"}}
# Its values are each shared by many units, and its rule may yet be shipped: plan 2 is not user 2.
_ABOUT_GROUPS = "personalisation"
# A shorter id could be any word or number, so it is known only between quotation marks, or in
# a note on a ruling or a dismissal, where people name units as they please.
DISTINCTIVE = 6
# A message cuts a long cell short, and an imported observation's key holds this much of its unit.
START = 40
_MOST_CLAUSES = 300  # SQLite refuses a deeper expression


def erase_traces(ids: set[str], now: datetime) -> None:
    _warn_running_imports(ids, now)
    _erase_from_edits(ids)
    _erase_from_texts(ids)
    Upload.objects.filter(pk__in=uploads_holding(ids)).delete()


def forget_undo_entries(ids: set[str]) -> None:
    """Both ends of a link are among the ids, unless the link has been undone by hand."""
    UndoEntry.objects.filter(unit__in=ids).delete()
    UndoEntry.objects.filter(origin=None, label__in=ids).delete()


def id_digest(unit: str) -> str:
    return salted_hmac("erased id", unit, algorithm="sha256").hexdigest()[:24]


@transaction.atomic
def _warn_running_imports(ids: set[str], now: datetime) -> None:
    """They hold their own copy of a file, and leave out the rows that have these digests."""
    running = Import.objects.filter(state__in=Import.OPEN).only("erased", "updated_at")
    for job in running.select_for_update(no_key=True).order_by("pk"):
        is_dead = job.updated_at < now - KEEP_UPLOADS
        job.erased = [] if is_dead else sorted({*job.erased, *map(id_digest, ids)})
        job.save(update_fields=["erased"])


def _erase_from_edits(ids: set[str]) -> None:
    def in_edit(changes: dict[str, Any]) -> dict[str, Any]:
        for testers in changes.get("testers", ()):
            for tester in testers:
                tester["unit"] = ERASED if tester["unit"] in ids else tester["unit"]
        return changes | {
            name: _map_texts(changes[name], lambda text: ERASED if text in ids else text)
            for name in changes.keys() & {"members", "targeting", "rule"}
        }

    for edit in list(mentioning(Activity, "changes", ids)):
        Activity.objects.filter(pk=edit.pk).update(changes=in_edit(edit.changes))


def _erase_from_texts(ids: set[str]) -> None:
    spellings = {form for one in ids for form in (one, printable(one), json.dumps(one)[1:-1])}
    starts = {text[:START] for text in spellings}
    in_text = _any_of({text for text in spellings if len(text) >= DISTINCTIVE})
    in_note, in_cell = _any_of(spellings), _any_of(starts)

    def in_quotation(found: re.Match[str]) -> str:
        cell = found[1]
        is_cut = cell.endswith("…") and any(
            cell[:-1].endswith(text[:size])
            for text in starts
            for size in range(DISTINCTIVE, len(text) + 1)
        )
        return f"“{ERASED}”" if is_cut or in_cell.search(cell) else found[0]

    def erased(text: str, *, is_note: bool) -> str:
        for one in spellings:  # first, as an id may itself hold quotation marks
            text = text.replace(f"“{one}”", f"“{ERASED}”")
        text = re.sub("“([^”]*)”", in_quotation, text)
        # The history, and reports of it, repeat a dismissal's note.
        pattern = in_note if is_note or text.startswith("Dismissed ") else in_text
        return ERASED if text in ids else pattern.sub(ERASED, text)

    for model, field in TEXTS:
        # Any part of an id may be all that a cut cell has, and imports are few.
        clues = {text[:DISTINCTIVE] for text in starts} if model in (Import, Pull) else starts
        only = _PROSE_IN.get(field)
        change = partial(erased, is_note=field in ("note", "changes"))
        for pk in list(mentioning(model, field, clues).values_list("pk", flat=True)):
            row = model._default_manager.filter(pk=pk)
            for value in list(row.values_list(field, flat=True)):
                if (changed := _map_texts(value, change, only)) != value:
                    row.update(**{field: changed})


def _any_of(texts: set[str]) -> re.Pattern[str]:
    """Not as part of a longer word or number: user-4 is not in user-42."""
    choices = "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"
    cut = "|".join(re.escape(text) for text in texts if len(text) == START) or "(?!)"
    return re.compile(rf"(?<![^\W_])(?:(?:{choices})(?![^\W_])|{cut})")


def mentioning(model: type[models.Model], field: str, texts: set[str]) -> models.QuerySet[Any]:
    """Rows that may hold one of the texts, however the database spells them in JSON."""
    spellings = texts | {
        json.dumps(text, ensure_ascii=escaped)[1:-1] for text in texts for escaped in (True, False)
    }
    rows = model._default_manager.alias(as_text=Cast(field, models.TextField()))
    if len(spellings) > _MOST_CLAUSES:
        return rows.filter(as_text__regex="|".join(map(re.escape, spellings)))
    return rows.filter(Q.create([("as_text__contains", text) for text in spellings], Q.OR))


def _map_texts(
    value: Any, change: Callable[[str], str], only: set[str] | None = None, name: str = ""
) -> Any:
    """With `only`, just the texts that are under those names, or that quote something."""
    if name == _ABOUT_GROUPS:
        return value
    if isinstance(value, dict):
        return {key: _map_texts(part, change, only, key) for key, part in value.items()}
    if isinstance(value, list):
        return [_map_texts(part, change, only, name) for part in value]
    if isinstance(value, str) and (only is None or name in only or "“" in value):
        return change(value)
    return value
