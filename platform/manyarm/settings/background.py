"""Celery, when the nightly update runs, and how long raw rows are kept."""

import ssl
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from django.core.exceptions import ImproperlyConfigured

from manyarm.checkpoints import GuardedConnection

from .environment import DATA_DIR, env, whole_number

TIME_ZONE = env.str("MANYARM_TIME_ZONE", "UTC")
try:
    ZoneInfo(TIME_ZONE)
except (KeyError, ValueError, OSError):
    raise ImproperlyConfigured(
        f"MANYARM_TIME_ZONE is {TIME_ZONE!r}. Set a zone name such as Europe/Paris."
    ) from None

MANYARM_UPDATE_HOUR = whole_number("MANYARM_UPDATE_HOUR", 3, 0, 23)
MANYARM_TICK_SECONDS = whole_number("MANYARM_TICK_SECONDS", 60, 1, 600)
MANYARM_LEASE_SECONDS = whole_number("MANYARM_LEASE_SECONDS", 120, 2, 3600)

MANYARM_RETENTION_DAYS = whole_number("MANYARM_RETENTION_DAYS", 0, 0, 36_500)
if 0 < MANYARM_RETENTION_DAYS < 30:
    raise ImproperlyConfigured(
        f"MANYARM_RETENTION_DAYS is {MANYARM_RETENTION_DAYS}. Set 30 or more, since a new "
        "experiment reads each unit's last 28 days, or 0 to keep everything."
    )

MANYARM_EMBEDDED_BROKER = f"sqla+sqlite:///{DATA_DIR / 'broker.sqlite3'}"
CELERY_BROKER_URL = env.str("CELERY_BROKER_URL", "") or MANYARM_EMBEDDED_BROKER
if CELERY_BROKER_URL != MANYARM_EMBEDDED_BROKER and not CELERY_BROKER_URL.startswith(
    ("redis://", "rediss://", "redis+socket://", "amqp://", "amqps://")
):
    raise ImproperlyConfigured(
        "CELERY_BROKER_URL must look like redis://host:6379/0 or amqp://user:password@host/. "
        "Leave it unset to use the broker in the data directory."
    )
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any] = {}
if CELERY_BROKER_URL == MANYARM_EMBEDDED_BROKER:
    CELERY_BROKER_TRANSPORT_OPTIONS = {"connect_args": {"factory": GuardedConnection}}
elif CELERY_BROKER_URL.startswith("redis"):
    # Without these, a Redis that hangs or drops off the network is waited on for ever.
    CELERY_BROKER_TRANSPORT_OPTIONS = {"socket_timeout": 3, "socket_connect_timeout": 3}
else:
    # The same for RabbitMQ, which also stops reading from senders when it is short of memory.
    CELERY_BROKER_TRANSPORT_OPTIONS = {"read_timeout": 3, "write_timeout": 3}
# Left to itself, Celery would accept any certificate.
CELERY_BROKER_USE_SSL: dict[str, object] | None = None
if CELERY_BROKER_URL.startswith("rediss://"):
    CELERY_BROKER_USE_SSL = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
elif CELERY_BROKER_URL.startswith("amqps://"):
    # None stands for the host being tried, but Celery first turns localhost into its number.
    _name = "localhost" if urlsplit(CELERY_BROKER_URL).hostname == "localhost" else None
    CELERY_BROKER_USE_SSL = {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": _name}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BEAT_SCHEDULE = {
    "tick": {
        "task": "experiments.tasks.tick",
        "schedule": MANYARM_TICK_SECONDS,
        "options": {"expires": MANYARM_TICK_SECONDS * 5},
    }
}
CELERY_TASK_DEFAULT_QUEUE = "manyarm"
CELERY_TASK_IGNORE_RESULT = True
# Only a retry replaces a connection that the broker has dropped. One is enough: ticks repeat.
CELERY_TASK_PUBLISH_RETRY_POLICY = {"max_retries": 1, "interval_start": 0}
CELERY_TIMEZONE = "UTC"
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
# A worker that has finished its messages polls again only after a second, so it takes plenty.
CELERY_WORKER_PREFETCH_MULTIPLIER = 16
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_REDIRECT_STDOUTS = False
