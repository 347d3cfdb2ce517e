"""On PYTHONPATH, sets the product's clocks ahead by the seconds in the file SECONDS_AHEAD_FILE.

The file is read at each look, so all processes move at once. Celery keeps the true time, and so
the scheduler goes on ticking at its own pace.
"""

import os
import time
from datetime import UTC, datetime
from pathlib import Path

from django.utils import timezone

_true_time_ns = time.time_ns


def _time_ns():
    return _true_time_ns() + int(Path(os.environ["SECONDS_AHEAD_FILE"]).read_text()) * 10**9


time.time_ns = _time_ns
timezone.now = lambda: datetime.fromtimestamp(_time_ns() / 10**9, UTC)
