"""Keeps the web server, the worker and the scheduler running, and takes them down with it."""

import ctypes
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

from manyarm import data_directory, logs

ROLES = ("web", "worker", "scheduler")
STOP_SECONDS = 10
LONGEST_BACK_OFF = 30
BACKGROUND_NICENESS = 5
PR_SET_PDEATHSIG = 1
logger = logging.getLogger("manyarm.supervisor")


def commands(host: str, port: str, web_processes: str, workers: str) -> dict[str, list[str]]:
    celery = ["celery", "--quiet", "--app"]
    return {
        "web": ["manyarm.web", host, port, web_processes],
        "worker": [
            *(*celery, "manyarm.celery", "worker", "--pool", "threads", "--concurrency", workers),
            *("--without-gossip", "--without-mingle", "--without-heartbeat"),
        ],
        # Its own process, since a beat inside the worker can die unnoticed.
        "scheduler": [*celery, "manyarm.scheduler", "beat"],
    }


@dataclass
class Child:
    role: str
    command: list[str]
    process: "subprocess.Popen[bytes] | None" = None
    start_at: float = 0.0
    back_off: float = 0.5

    def tend(self, now: float) -> None:
        if self.process and self.process.poll() is not None:
            message = "The %s process ended (%s). Starting another."
            logger.error(message, self.role, self.process.returncode, extra={"role": self.role})
            self.signal_group(signal.SIGKILL)  # its own children may still hold the port
            stayed_up = now - self.start_at > LONGEST_BACK_OFF
            self.back_off = 0.5 if stayed_up else min(self.back_off * 2, LONGEST_BACK_OFF)
            self.process, self.start_at = None, now + self.back_off
        if self.process is None and now >= self.start_at:
            self.start_at = now
            # -P: a folder of the user's named experiments/ must not stand in for ours.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", *self.command],
                stdin=subprocess.DEVNULL,
                process_group=0,
                preexec_fn=self._prepare,
            )

    def _prepare(self) -> None:
        _end_with_parent()
        if self.role != "web":
            os.nice(BACKGROUND_NICENESS)  # when cores are short, serving comes first

    def signal_group(self, number: int) -> None:
        if self.process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, number)


def _end_with_parent() -> None:
    """Even if the supervisor is killed outright. Only Linux offers this."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)


def _say(text: str) -> None:
    with suppress(OSError):  # a closed terminal must not end the supervision
        print(text, flush=True)


def _answers(host: str, port: int) -> bool:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    with suppress(OSError), socket.create_connection((host, port), timeout=2) as web:
        web.sendall(b"GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n")
        return b" 200 " in web.recv(64)
    return False


def _stop(children: list[Child]) -> None:
    processes = [child.process for child in children if child.process]
    deadline = time.monotonic() + STOP_SECONDS
    for process in processes:
        process.terminate()
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0.0, deadline - time.monotonic()))
    for child in children:
        child.signal_group(signal.SIGKILL)  # an interrupted job is run again


def main(host: str, port: str, web_processes: str, workers: str, *roles: str) -> None:
    if "scheduler" in roles and "worker" not in roles and not os.environ.get("CELERY_BROKER_URL"):
        sys.exit(
            "manyarm: No worker could hear this scheduler. Set CELERY_BROKER_URL to a broker "
            "that they share, or run both here with --only worker scheduler."
        )
    logging.basicConfig()
    logging.root.handlers[0].setFormatter(logs.Formatter())
    shutil.rmtree(data_directory.locate() / "requests", ignore_errors=True)  # the last run's counts
    received: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda number, _: received.append(number))
    # The matrices are tiny, and idle BLAS threads cost memory and steal cores from serving.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # they would load every page's code into the worker
    known = commands(host, port, web_processes, workers)
    children = [Child(role, known[role]) for role in ROLES if role in roles]
    announced = "web" not in roles
    try:
        while not received:
            for child in children:
                child.tend(time.monotonic())
            if not announced and _answers(host, int(port)):
                _say(f"Manyarm is ready at {os.environ['MANYARM_URL']}/admin/ (Ctrl-C stops it)")
                announced = True
            time.sleep(0.25)
    finally:
        _stop(children)


if __name__ == "__main__":
    main(*sys.argv[1:])
