"""Remembering who was erased, without their ids, so that no source brings them back."""

import secrets
from collections.abc import Iterable
from hashlib import blake2b

from django.db import transaction

from experiments.models.sources import ErasedId, Source

from .store import lock_corrections


def _digest(salt: str, unit: str) -> str:
    """The salt is in the database, so it outlasts a new secret key and travels with a backup."""
    return blake2b((salt + unit).encode(), digest_size=16).hexdigest()


@transaction.atomic
def remember_erased(ids: Iterable[str]) -> None:
    # A pull holds its source's row while it writes. What it writes after this knows of the ids.
    list(Source.objects.select_for_update(no_key=True).order_by("pk").values_list("pk"))
    lock_corrections()  # or two first erasures would each draw a salt
    salt = ErasedId.objects.values_list("salt", flat=True).first() or secrets.token_hex(8)
    rows = [ErasedId(salt=salt, digest=_digest(salt, unit)) for unit in ids]
    ErasedId.objects.bulk_create(rows, ignore_conflicts=True, batch_size=400)


class ErasedIds:
    """For a long job. Each question first reads the erasures that have been made since the last."""

    def __init__(self) -> None:
        self._salt, self._last = "", 0
        self._digests: set[str] = set()

    def among(self, units: Iterable[str]) -> set[str]:
        new = ErasedId.objects.filter(pk__gt=self._last).order_by("pk")
        for pk, salt, digest in new.values_list("pk", "salt", "digest"):
            self._last, self._salt = pk, salt
            self._digests.add(digest)
        if not self._digests:
            return set()
        return {unit for unit in units if _digest(self._salt, unit) in self._digests}
