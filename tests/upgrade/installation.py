"""Manyarm in this process, on a stopped clock, reached only as its users reach it.

This runs against each release's code as well as today's, so the code in this folder imports nothing
of theirs but the command's entry point, the Celery tasks and a few models.
"""

import csv
import io
import socket
import sys
from contextlib import contextmanager, redirect_stdout
from datetime import UTC, datetime, timedelta
from unittest import mock

import time_machine
from django.core import mail
from django.test import Client, override_settings

from tests.reports.receivers import web_receiver

HOST = "manyarm.example"
CHANNEL_HOST = "hooks.example"
PASSWORD = "a password for tests"
# Not a whole second, since real clocks rarely give one.
DAY_ZERO = datetime(2026, 3, 2, 0, 0, 0, 123_456, tzinfo=UTC)


def moment(day, hour=0, minute=0):
    return DAY_ZERO + timedelta(days=day, hours=hour, minutes=minute)


# When the stored data were left, and are opened again. That day's nightly update has run.
UPGRADE = moment(12, 11)


def manyarm(*arguments):
    """Run the command, and give what it printed."""
    from manyarm.__main__ import main

    command_line = ["manyarm", *map(str, arguments)]
    with mock.patch.object(sys, "argv", command_line), redirect_stdout(io.StringIO()) as output:
        main()
    return output.getvalue().strip()


@contextmanager
def started(now, *options):
    """Do all that `manyarm serve` does before it starts its processes, migrating included."""
    with time_machine.travel(now, tick=False) as clock, web_receiver() as receiver:
        with mock.patch("os.execv"):
            manyarm("serve", "--only", "scheduler", *options)
        in_memory = "django.core.mail.backends.locmem.EmailBackend"
        mail.outbox = []
        with override_settings(EMAIL_BACKEND=in_memory), _channels_lead_to(receiver):
            yield Installation(clock, receiver)


def _channels_lead_to(receiver):
    """A stored address cannot hold the port that happens to be free today."""
    resolve = socket.getaddrinfo

    def redirect(host, port, *rest, **options):
        address = receiver.server_address if host == CHANNEL_HOST else (host, port)
        return resolve(*address, *rest, **options)

    return mock.patch("socket.getaddrinfo", redirect)


def browser():
    return Client(headers={"Host": HOST})


def log_in(username):
    """A browser, which is logged in if the password was accepted."""
    client = browser()
    client.post("/admin/login/", {"username": username, "password": PASSWORD})
    return client


class Installation:
    """Set `key` to an admin key before calling the API."""

    def __init__(self, clock, receiver):
        self.clock, self.receiver, self.key = clock, receiver, None
        self._client = browser()

    def request(self, method, route, body=None, key=None, **headers):
        headers["Authorization"] = f"Bearer {key or self.key}"
        send = getattr(self._client, method)
        kind = "text/csv" if isinstance(body, bytes) else "application/json"
        content = {} if method == "get" else {"data": body or "", "content_type": kind}
        return send(f"/api/v1/{route}", headers=headers, **content)

    def call(self, method, route, body=None):
        """The reply of a route that must succeed."""
        response = self.request(method, route, body)
        assert response.status_code < 300, (route, response.status_code, response.content)
        return response.json() if response.content else None

    def get(self, route):
        return self.call("get", route)

    def post(self, route, body=None):
        return self.call("post", route, body)

    def listed(self, route):
        page = self.get(route)
        assert page["next"] is None, f"{route} has a second page"
        return page["results"]

    def exported(self, experiment, kind):
        response = self.request("get", f"experiments/{experiment}/export/{kind}")
        assert response.status_code == 200, (experiment, kind, response.status_code)
        return list(csv.DictReader(io.StringIO(response.getvalue().decode("utf-8-sig"))))

    def assign(self, requests):
        return self.post("assign/batch", {"requests": requests})["assignments"]

    def work(self):
        """Do the background work that is due: an update, its alerts, and their deliveries."""
        from experiments.tasks import tick

        tick.app.conf.update(task_always_eager=True, task_eager_propagates=True)
        for _ in range(4):
            tick()
