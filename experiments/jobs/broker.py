"""The Celery application."""

import sqlite3
from contextlib import closing

from celery import Celery
from django.conf import settings

app = Celery("manyarm")
app.config_from_object("django.conf:settings", namespace="CELERY")


def is_embedded() -> bool:
    return settings.CELERY_BROKER_URL == settings.MANYARM_EMBEDDED_BROKER


def _embedded_file() -> closing[sqlite3.Connection]:
    path = settings.MANYARM_EMBEDDED_BROKER.removeprefix("sqla+sqlite:///")
    options = settings.CELERY_BROKER_TRANSPORT_OPTIONS["connect_args"]
    return closing(sqlite3.connect(path, timeout=20, isolation_level=None, **options))


def prepare() -> None:
    """Make the embedded broker's tables before a worker and a beat can race to."""
    if is_embedded():
        with _embedded_file() as database:
            database.execute("PRAGMA journal_mode=WAL")
        with app.connection_for_write() as connection:
            app.amqp.queues[app.conf.task_default_queue](connection.default_channel).declare()


def prune() -> None:
    """The embedded broker only hides a consumed message, and would keep it for ever."""
    if is_embedded():
        with _embedded_file() as database:
            database.execute("DELETE FROM kombu_message WHERE NOT visible")
