import fcntl
import os
import socket
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.db import connections
from django.utils import timezone

from experiments import demo
from experiments.jobs import broker
from experiments.reports.channel_keys import encrypt_channels_afresh
from manyarm.operations import installation
from manyarm.supervisor import ROLES


class Command(BaseCommand):
    help = "Migrate, then run the web server, a worker and the scheduler until stopped."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--demo", action="store_true", help="add simulated experiments, once")
        parser.add_argument(
            "--only", nargs="+", choices=ROLES, default=ROLES, help="run just these"
        )
        parser.add_argument("--web-processes", type=int, default=1, metavar="N")
        parser.add_argument("--workers", type=int, default=2, metavar="N", help="jobs at once")

    def handle(self, *, host: str, port: int, only: list[str], **options: Any) -> None:
        if min(options["web_processes"], options["workers"]) < 1:
            raise CommandError("--web-processes and --workers must be at least 1.")
        claim_data_directory()
        if "web" in only:
            host = _free_address(host, port)
        installation.prepare_tables()
        encrypt_channels_afresh()
        broker.prepare()
        # Shown at once: if anything later fails, the password must not be lost with it.
        if password := installation.create_first_administrator():
            self.stdout.write(
                f"Sign in with\n  user name: {installation.FIRST_USER}\n  password:  {password}\n"
                "This is shown once. `manyarm changepassword admin` sets another."
            )
            self.stdout.flush()
        if options["demo"]:
            demo.add_demo(timezone.now())
        connections.close_all()

        name = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        os.environ.setdefault("MANYARM_URL", f"http://{name}:{port}")
        os.environ["MANYARM_DATA_DIR"] = str(settings.MANYARM_DATA_DIR)
        os.chdir(settings.MANYARM_DATA_DIR)
        self.stdout.flush()
        # A fresh interpreter, since supervising needs a tenth of the memory that this one holds.
        arguments = [host, port, options["web_processes"], options["workers"], *only]
        command = [sys.executable, "-P", "-m", "manyarm.supervisor", *map(str, arguments)]
        os.execv(sys.executable, command)


def claim_data_directory() -> None:
    """The lock passes to the supervisor, and ends with it however it dies."""
    lock = os.open(settings.MANYARM_DATA_DIR / "serve.lock", os.O_CREAT | os.O_RDWR, 0o600)
    os.set_inheritable(lock, True)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise CommandError(
            f"The data directory {settings.MANYARM_DATA_DIR} is in use by another `manyarm serve`. "
            "Stop that one, or set MANYARM_DATA_DIR."
        ) from None


def _free_address(host: str, port: int) -> str:
    """The host as a number. Granian itself would share a port with another Granian, silently."""
    if not 0 < port < 65536:
        raise CommandError("--port must be from 1 to 65535.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            return probe.getsockname()[0]
    except OSError as error:
        raise CommandError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
