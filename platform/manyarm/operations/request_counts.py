"""How many requests this host's web processes have answered, and how fast.

Counting touches only memory. Once a second each process writes its totals to a file of its own
in the data directory, and a scrape adds the files up. A dead process's file stays until the
next `serve`, so no total ever falls. prometheus_client's own multi-process mode writes through
on every request, at several times the cost.
"""

import json
import threading
import time
import uuid
from bisect import bisect_left
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from django.conf import settings

BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
SHARE_SECONDS = 1.0

# For a route and a status: a count for each bound, one for slower, then the sum of seconds.
Counts = defaultdict[tuple[str, str], list[float]]


def _no_counts() -> Counts:
    return defaultdict(lambda: [0] * (len(BOUNDS) + 2))


_counts = _no_counts()
_counting, _sharing = threading.Lock(), threading.Lock()
_name, _shared = uuid.uuid4().hex, "[]"


def count(route: str, status: str, seconds: float) -> None:
    with _counting:
        row = _counts[route, status]
        row[bisect_left(BOUNDS, seconds)] += 1
        row[-1] += seconds


def start_sharing() -> None:
    def keep_sharing() -> None:
        while True:
            time.sleep(SHARE_SECONDS)
            _share()

    threading.Thread(target=keep_sharing, name="request-counts", daemon=True).start()


def totals() -> Counts:
    _share()
    found = _no_counts()
    for path in _folder().glob("*.json"):
        with suppress(OSError, ValueError):
            for (route, status), row in json.loads(path.read_text()):
                sums = zip(found[route, status], row, strict=True)
                found[route, status] = [held + more for held, more in sums]
    return found


def _folder() -> Path:
    return settings.MANYARM_DATA_DIR / "requests"


def _share() -> None:
    global _shared
    with _sharing, suppress(OSError):  # on a full disk the totals just stand still
        with _counting:
            text = json.dumps(list(_counts.items()))
        if text != _shared:
            draft = _folder() / _name
            draft.parent.mkdir(exist_ok=True)
            draft.write_text(text)
            draft.replace(draft.with_suffix(".json"))
            _shared = text
