"""SQLite in the data directory, or PostgreSQL by DATABASE_URL."""

from django.core.exceptions import ImproperlyConfigured

from manyarm.checkpoints import GuardedConnection

from .environment import DATA_DIR, env

# Without the TCP settings, a database host that vanishes holds a query for a quarter of an hour.
_POSTGRES_OPTIONS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "tcp_user_timeout": 20_000,
    "prepare_threshold": 5,
}
_WRONG_URL = ImproperlyConfigured(
    "DATABASE_URL must look like postgres://user:password@host/name, with any @ / or # in the "
    "password percent-encoded. Leave it unset to use SQLite in the data directory."
)

_url = env.str("DATABASE_URL", "")
if _url.startswith(("postgres://", "postgresql://")):
    try:
        _database = env.db_url_config(_url)
    except ValueError:
        raise _WRONG_URL from None  # the original message would show the password
    _database["OPTIONS"] = _POSTGRES_OPTIONS | _database.get("OPTIONS", {})
elif _url and not _url.startswith("sqlite:///"):
    raise _WRONG_URL
else:
    _database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": env.db_url_config(_url)["NAME"] if _url else DATA_DIR / "manyarm.sqlite3",
        "OPTIONS": {
            # A deferred transaction that turns into a write fails at once, ignoring the timeout.
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
            "factory": GuardedConnection,
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
            "PRAGMA journal_size_limit=67108864",
        },
    }

DATABASES = {"default": _database | {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}}
