"""API keys: made, shown once, and revoked."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import datetime
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.db import transaction

from experiments.audit import Kind, record_activity
from experiments.database.change_signal import announce_change
from experiments.models import ApiKey


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


@transaction.atomic
def create_key(
    name: str, scope: str, actor: str, now: datetime, origins: Sequence[str] = ()
) -> tuple[ApiKey, str]:
    """The row, and the secret, which is not stored."""
    secret = f"ma_{scope}_{secrets.token_hex(24)}"
    key = ApiKey(
        name=name,
        scope=scope,
        prefix=secret[: len(scope) + 10],
        digest=digest(secret),
        origins=[_origin(address) for address in origins],
        created_at=now,
    )
    key.full_clean()
    key.save()
    record_activity(None, Kind.KEY_CREATED, f"Created the {scope} key {name}.", actor, now)
    announce_change()
    return key, secret


@transaction.atomic
def set_origins(key: ApiKey, origins: Sequence[str], actor: str, now: datetime) -> None:
    changes = {"origins": [key.origins, [_origin(address) for address in origins]]}
    key.origins = changes["origins"][1]
    key.save(update_fields=["origins"])
    text = f"Changed the origins of the key {key}."
    record_activity(None, Kind.KEY_EDITED, text, actor, now, changes)
    announce_change()


@transaction.atomic
def revoke_key(key: ApiKey, actor: str, now: datetime) -> None:
    if ApiKey.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=now):
        record_activity(None, Kind.KEY_REVOKED, f"Revoked the key {key}.", actor, now)
        announce_change()


def _origin(address: str) -> str:
    """The address as a browser spells it in an Origin header."""
    try:
        parts = urlsplit(address.strip().lower())
        if parts.scheme and parts.hostname and parts.path in ("", "/") and "*" not in address:
            usual_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
            return f"{parts.scheme}://{parts.netloc.removesuffix(usual_port)}"
    except ValueError:
        pass
    raise ValidationError(
        {"origins": f"{address!r} is not an origin. Write it as https://shop.example.com."}
    )
