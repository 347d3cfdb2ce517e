"""Refuses a misspelt setting, which would otherwise leave the default in force unnoticed."""

import os
from difflib import get_close_matches

from django.core.exceptions import ImproperlyConfigured

_KNOWN = (
    *("ALLOWED_HOSTS", "CLIENT_RATE", "DATA_DIR", "EMAIL_FROM", "LEASE_SECONDS", "LOG_FORMAT"),
    *("LOG_LEVEL", "OIDC_CLIENT_ID", "OIDC_CLIENT_SECRET", "OIDC_DOMAINS", "OIDC_ISSUER"),
    *("RETENTION_DAYS", "SECRET_KEY", "TICK_SECONDS", "TIME_ZONE", "UPDATE_HOUR", "URL"),
    "OLD_SECRET_KEY",
)
_UNPREFIXED = ("CELERY_BROKER_URL", "DATABASE_URL", "EMAIL_URL")

# Only near misses: applications and Kubernetes set MANYARM_ variables of their own.
for _name in os.environ:
    _rest = _name.removeprefix("MANYARM_")
    if _rest != _name and _rest not in _KNOWN:
        for _meant in get_close_matches(_rest, _KNOWN + _UNPREFIXED, n=1, cutoff=0.85):
            _prefix = "MANYARM_" if _meant in _KNOWN else ""
            raise ImproperlyConfigured(f"{_name} is no setting. Did you mean {_prefix}{_meant}?")
