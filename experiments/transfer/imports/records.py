"""Keeping an import's record while it runs, and heeding an undo or an erasure that overtakes it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction
from django.utils import timezone

from experiments.events.traces import ERASED
from experiments.models.imports import Import

# What a running import owns. An erasure may rewrite the name and the options meanwhile.
_OUTCOME = (
    *("state", "updated_at", "progress", "message", "faults", "notes", "question"),
    *("new_rows", "duplicate_rows", "bad_rows", "written_rows", "replaced_rows", "zero_rows"),
    *("experiment", "digest", "events", "finishes"),
)


class Stopped(Exception):
    """Someone has undone the import."""


@contextmanager
def holding(job: Import) -> Iterator[set[str]]:
    """A transaction that no undo or erasure can cut across. Gives `Import.erased` as it stands."""
    with transaction.atomic():
        row = Import.objects.select_for_update(no_key=True).filter(pk=job.pk)
        state, erased = row.values_list("state", "erased").get()
        if state in Import.WITHDRAWN:
            raise Stopped
        yield set(erased)


def save_progress(job: Import) -> None:
    job.updated_at = timezone.now()
    if job.pk is None:
        job.save()
        return
    with holding(job) as erased:
        if erased:  # only digests are known, so any quoted cell could be of that person
            job.message, job.notes = _unquoted(job.message), list(map(_unquoted, job.notes))
            job.faults = [fault | {"cause": _unquoted(fault["cause"])} for fault in job.faults]
        job.save(update_fields=_OUTCOME)
        if erased and job.state not in Import.OPEN:
            Import.objects.filter(pk=job.pk).update(erased=[])


def _unquoted(text: str) -> str:
    return re.sub("“[^”]*”", f"“{ERASED}”", text)
