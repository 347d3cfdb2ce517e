"""The Celery application."""

import logging
import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing

from celery import Celery
from django.conf import settings

# One request may offer hundreds of tasks, and must not wait for a stuck broker over each.
REST_SECONDS = 10
logger = logging.getLogger(__name__)
_resting_until = 0.0

app = Celery("manyarm")
app.config_from_object("django.conf:settings", namespace="CELERY")


def offer_tasks(name: str, arguments: Iterable[int]) -> None:
    """Send a task for each argument, unless that would keep a person waiting."""
    global _resting_until
    if time.monotonic() < _resting_until:
        return
    try:
        _send_tasks(name, arguments)
    except Exception as error:
        _resting_until = time.monotonic() + REST_SECONDS
        logger.warning("The broker is down (%s); a later tick will retry.", type(error).__name__)


def _send_tasks(name: str, arguments: Iterable[int]) -> None:
    # Unless asked to confirm, a RabbitMQ that has stopped reading seems to have taken the task.
    options = {"confirm_publish": True} if settings.CELERY_BROKER_URL.startswith("amqp") else {}
    # Not a pooled connection, which would try again and again.
    with app.connection_for_write(transport_options=options) as connection:
        try:
            connection.ensure_connection(max_retries=0)
            for argument in arguments:
                app.send_task(
                    name, [argument], connection=connection, ignore_result=True, retry=False
                )
        except Exception:
            connection.collect()  # a polite goodbye would wait for its answer too
            raise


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
