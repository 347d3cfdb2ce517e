"""The web server. Granian's own command cannot keep an idle connection for over a minute."""

import json
import sys
from pathlib import Path

from granian import Granian
from granian.constants import Interfaces
from granian.http import HTTP1Settings
from granian.log import LogLevels

THREADS = 16
# A load balancer gives 502 if we close a connection just as it reuses it, so it must close first.
IDLE_SECONDS = 620
LOGS = Path(__file__).with_name("web_logs.json")


def main(host: str, port: str, processes: str) -> None:
    Granian(
        "manyarm.wsgi:application",
        interface=Interfaces.WSGI,
        websockets=False,
        address=host,
        port=int(port),
        workers=int(processes),
        blocking_threads=THREADS,
        backpressure=4096,
        http1_settings=HTTP1Settings(header_read_timeout=IDLE_SECONDS * 1000),
        workers_kill_timeout=5,
        respawn_failed_workers=True,
        log_level=LogLevels.error,
        log_dictconfig=json.loads(LOGS.read_text()),
    ).serve()


if __name__ == "__main__":
    main(*sys.argv[1:])
