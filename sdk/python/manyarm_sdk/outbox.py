"""A bounded queue that a background thread delivers in batches, with retries."""

import logging
import random
import threading
from collections import Counter, deque
from collections.abc import Callable
from time import monotonic, sleep
from typing import Any, NamedTuple

from . import process
from .transport import RequestError, start_thread

BATCH_SIZE = 1000
REQUEST_TIMEOUT = 10.0
FIRST_RETRY = 0.2
LONGEST_RETRY = 30.0

log = logging.getLogger("manyarm_sdk")

Send = Callable[[list[Any], float], dict[str, Any] | None]
OnDrop = Callable[[int, str], object]


class Delivery(NamedTuple):
    """What became of everything queued in this process. Each item is in exactly one count."""

    delivered: int
    dropped: int
    pending: int


class Outbox:
    def __init__(
        self,
        noun: str,
        send: Send,
        capacity: int,
        interval: float,
        on_drop: OnDrop | None,
        batch_size: int = BATCH_SIZE,
    ) -> None:
        self._noun = noun
        self._send = send
        self._capacity = capacity
        self._interval = interval
        self._on_drop = on_drop
        self._batch_size = batch_size
        self._wake_at = min(batch_size, max(1, capacity // 2))
        self._closed = False
        self.reset()

    def reset(self) -> None:
        """Start empty. After a fork, what was queued is the parent's to send."""
        self._queue: deque[Any] = deque()
        self._batches: list[list[Any]] = []  # Taken from the queue and not yet acknowledged.
        self._pending = self._delivered = self._dropped = self._failures = 0
        self._unreported: Counter[str] = Counter()
        self._retry_at = self._not_before = 0.0
        self._last_error = ""
        self._running = False
        self._lock = threading.Lock()
        self._sending = threading.Lock()
        self._wake = threading.Event()

    def offer(self, item: object) -> bool:
        """Queue the item if there is room. Never waits on the network."""
        with self._lock:
            if self._pending >= self._capacity or self._closed:
                return False
            self._queue.append(item)
            self._pending += 1
            if not self._running:
                self._start()
            if len(self._queue) == self._wake_at:
                self._wake.set()
        return True

    def put(self, item: object) -> None:
        if not self.offer(item):
            self.drop("the client is closed" if self._closed else "the queue is full")

    def drop(self, reason: str, count: int = 1) -> None:
        """Count a loss. The thread reports it, so a flood of drops is one message."""
        with self._lock:
            self._dropped += count
            self._unreported[reason] += count
            if not self._running and not self._closed:
                self._start()
        if self._closed:
            self._report()

    def counts(self) -> Delivery:
        with self._lock:
            return Delivery(self._delivered, self._dropped, self._pending)

    def flush(self, deadline: float) -> bool:
        """Send what is queued now, retrying until the deadline. True if it has all gone."""
        with self._lock:
            goal = self._delivered + self._dropped + self._pending
        wait = FIRST_RETRY / 2
        while self._pending and self._delivered + self._dropped < goal:
            if monotonic() >= deadline:
                self._report()
                return False
            if monotonic() < self._not_before or not self._send_next(deadline):
                sleep(max(0, min(wait, deadline - monotonic())))
                wait = min(2 * wait, 1)
        self._report()
        return True

    def close(self, deadline: float) -> bool:
        if self._closed:
            return True
        sent = self.flush(deadline)
        with self._lock:
            self._closed = True
            unsent, self._pending = self._pending, 0
            self._queue.clear()
            self._batches.clear()
        self._wake.set()
        if unsent:
            self.drop(f"unsent at exit: {self._last_error or 'time ran out'}", unsent)
        return sent and not unsent

    def _start(self) -> None:
        self._running = start_thread(self._run, f"manyarm-{self._noun}")
        process.flush_when_worker_exits()

    def _run(self) -> None:
        """The thread ends when idle, so that a client which is no longer used can be freed."""
        while True:
            self._wake.wait(self._interval)
            self._wake.clear()
            while monotonic() >= self._retry_at and self._send_next(monotonic() + REQUEST_TIMEOUT):
                if not self._batches and len(self._queue) < self._wake_at:
                    break
            self._report()
            with self._lock:
                if not self._pending and not self._unreported:
                    self._running = False
                    return

    def _send_next(self, deadline: float) -> bool:
        """Try one batch. False if there is none, or it must be tried again later."""
        if not self._sending.acquire(timeout=max(0, deadline - monotonic())):
            return False
        try:
            batch = self._next_batch()
            if not batch:
                return False
            try:
                rejected = (self._send(batch, deadline) or {}).get("rejected", [])
            except RequestError as error:
                return self._failed(batch, error)
            self._settle(batch, [f"the server refused: {item['error']}" for item in rejected])
            return True
        finally:
            self._sending.release()

    def _next_batch(self) -> list[Any]:
        with self._lock:
            if not self._batches and (size := min(len(self._queue), self._batch_size)):
                self._batches.append([self._queue.popleft() for _ in range(size)])
            return self._batches[-1] if self._batches else []

    def _failed(self, batch: list[Any], error: RequestError) -> bool:
        if error.invalid and (half := len(batch) // 2):
            # Halving finds the item at fault, and saves the rest.
            with self._lock:
                if not self._closed:
                    self._batches[-1:] = batch[half:], batch[:half]
            return True
        if error.invalid or error.status in (401, 403):
            self._settle(batch, [str(error)] * len(batch))
            return True
        if not self._failures:
            log.warning("Manyarm will retry its %s: %s.", self._noun, error)
        backoff = min(FIRST_RETRY * 2 ** min(self._failures, 10), LONGEST_RETRY)
        self._failures += 1
        self._last_error = str(error)
        self._not_before = monotonic() + min(error.retry_after, 10 * LONGEST_RETRY)
        self._retry_at = max(self._not_before, monotonic() + backoff * random.uniform(0.5, 1))
        return False

    def _settle(self, batch: list[Any], losses: list[str]) -> None:
        with self._lock:
            if self._closed:  # Closing has already counted this batch as unsent.
                return
            self._batches.pop()
            self._pending -= len(batch)
            self._delivered += len(batch) - len(losses)
            self._dropped += len(losses)
            self._unreported.update(losses)
            self._failures, self._retry_at, self._last_error = 0, 0, ""

    def _report(self) -> None:
        with self._lock:
            losses, self._unreported = self._unreported, Counter()
        for reason, count in losses.items():
            log.warning("Manyarm dropped %d of its %s (%s).", count, self._noun, reason)
            if self._on_drop:
                try:
                    self._on_drop(count, f"{self._noun}: {reason}")
                except Exception:
                    log.exception("The on_drop callback failed.")
