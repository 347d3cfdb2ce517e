"""One bounded run of wrk against a loopback port, and the CPU that it cost the server."""

import json
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

SCRIPT = Path(__file__).with_name("load.lua")
LONGEST_SECONDS = 120


@dataclass(frozen=True)
class Target:
    """`pids` head the process trees that do the work: the server and its database."""

    port: int
    authorization: str
    pids: Sequence[int]


@dataclass(frozen=True)
class Outcome:
    successes: int
    errors: int
    seconds: float
    cpu_seconds: float
    p99_ms: float


def family(pids: Sequence[int]) -> list[psutil.Process]:
    heads = [psutil.Process(pid) for pid in pids]
    return heads + [child for head in heads for child in head.children(recursive=True)]


def cpu_seconds(pids: Sequence[int]) -> float:
    total = 0.0
    for process in family(pids):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])  # its own, and that of children that ended
    return total


def run(
    target: Target,
    path: str,
    body: Any,
    count: int,
    prefix: str,
    connections: int = 16,
    during: Callable[[], object] | None = None,
) -> Outcome:
    """Send `count` requests or, with `during`, only as many as fit while that runs.

    Each @ becomes an id that depends on `prefix` and the request's number.
    """
    with tempfile.NamedTemporaryFile("w") as template:
        json.dump(body, template)
        template.flush()
        command = [
            *("wrk", "-t1", f"-c{connections}", f"-d{LONGEST_SECONDS}s", "--timeout", "30s"),
            *("-H", f"Authorization: {target.authorization}"),
            *("-H", "Content-Type: application/json"),
            *("-s", str(SCRIPT), f"http://127.0.0.1:{target.port}", "--", str(count), prefix, path),
            *([] if body is None else [template.name]),
        ]
        cpu, start = cpu_seconds(target.pids), time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
            assert wrk.stdout is not None
            try:
                if during:
                    during()
                else:
                    next(line for line in wrk.stdout if line.startswith("finished"))
                seconds, cpu = time.perf_counter() - start, cpu_seconds(target.pids) - cpu
            finally:
                wrk.send_signal(signal.SIGINT)
            summary = next(line for line in wrk.stdout if line.startswith("summary"))
    successes, errors, p99_us = map(int, summary.split()[1:])
    return Outcome(successes, errors, seconds, cpu, p99_us / 1000)
