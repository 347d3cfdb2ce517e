"""Logs go to standard error."""

import logging

from django.core.exceptions import ImproperlyConfigured

from manyarm.logs import FORMATS, chosen_format

from .environment import env

if chosen_format() not in FORMATS:
    raise ImproperlyConfigured(f"MANYARM_LOG_FORMAT is {chosen_format()!r}. Set json or text.")
_level = (env.str("MANYARM_LOG_LEVEL", "") or "info").upper()
if _level not in ("INFO", "WARNING", "ERROR"):
    raise ImproperlyConfigured(f"MANYARM_LOG_LEVEL is {_level!r}. Set info, warning or error.")

logging.captureWarnings(True)
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"entry": {"()": "manyarm.logs.Formatter"}},
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": "entry", "level": _level}
    },
    # Libraries stay at WARNING, since below it they log addresses and queries.
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "experiments": {"level": "INFO"},
        "django": {"handlers": []},
        "django.request": {"level": "ERROR"},
        "_granian": {"handlers": [], "propagate": True},
    },
}
