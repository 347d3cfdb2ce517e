"""A copy of the server's configuration, kept fresh, and a reading of the server's clock."""

import logging
import threading
from time import monotonic, time
from typing import Any

from .outbox import REQUEST_TIMEOUT
from .shared.manyarm_rules.evaluator import Evaluator
from .shared.manyarm_rules.spec import NEWEST_VERSION
from .stores import Store
from .transport import RequestError, Transport, start_thread

DRIFT = 0.0002  # More than a working clock gains on another, for each second.

log = logging.getLogger("manyarm_sdk")


class Experiment(Evaluator):
    """An experiment's evaluator, and how much the application's store knows of its units."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.has_units: bool = config["has_units"]
        self.store_key = f"manyarm:{self.salt}:"
        self.accounts_key = f"manyarm-account:{self.salt}:"
        self.store_is_complete = False


class Poller:
    def __init__(self, transport: Transport, interval: float, store: Store | None) -> None:
        self.experiments: dict[str, Experiment | None] | None = None
        self._transport = transport
        self._interval = interval
        self._store = store
        self._etag = ""
        self._clock = time(), monotonic()
        self._failing = False
        self.reset()

    def reset(self) -> None:
        """Forget the thread, which a fork does not copy."""
        self.ready = self._running = False
        self._polling = threading.Lock()
        self._starting = threading.Lock()
        self._tried = threading.Event()
        self._stopped = threading.Event()

    def start(self) -> None:
        with self._starting:
            self._running = self._running or start_thread(self._run, "manyarm-config")

    def stop(self) -> None:
        self._stopped.set()

    def wait(self, deadline: float) -> None:
        """Wait for this process's first poll: what a fork inherits may be days old."""
        self.start()
        self._tried.wait(max(0, deadline - monotonic()))

    def server_microseconds(self, moment: float) -> int:
        """A monotonic moment on the server's clock, erring early.

        The server read its clock before the reply arrived, so an exposure is never dated after
        it happened. Observations err late, and so cannot seem to come before their exposure.
        """
        server, here = self._clock
        return int((server + (moment - here) - DRIFT * abs(moment - here)) * 1e6)

    def poll(self, deadline: float) -> bool:
        if not self._polling.acquire(timeout=max(0, deadline - monotonic())):
            return False
        try:
            self._fetch(deadline)
            self._check_store()
            self._failing = False
        except Exception as error:  # The store is the application's, and may raise anything.
            if isinstance(error, RequestError) and error.status in (401, 403):
                self.experiments, self._etag = None, ""
            if not self._failing:
                log.warning("Manyarm could not refresh its configuration: %s.", error)
            self._failing = True
        finally:
            self.ready = True
            self._tried.set()
            self._polling.release()
        return not self._failing

    def _run(self) -> None:
        while not self._stopped.is_set():
            self.poll(monotonic() + REQUEST_TIMEOUT)
            self._stopped.wait(self._interval if self.experiments else min(self._interval, 2))

    def _fetch(self, deadline: float) -> None:
        known = {"If-None-Match": self._etag} if self._etag else {}
        config, headers = self._transport.request("config", None, deadline, known)
        self._clock = int(headers["Manyarm-Time"] or "") / 1e6, monotonic()
        if config is not None:
            self.experiments = {item["key"]: _understood(item) for item in config["experiments"]}
            self._etag = headers.get("ETag", "")

    def _check_store(self) -> None:
        """A store lacks no unit only if it was in use before the first one enrolled.

        It is marked then. One that is added later, or emptied, has no mark, and is a cache.
        """
        if self._store is None:
            return
        for experiment in filter(None, (self.experiments or {}).values()):
            if not experiment.has_units:
                self._store[experiment.store_key] = "complete"
            experiment.store_is_complete = bool(self._store.get(experiment.store_key))


def _understood(config: dict) -> Experiment | None:
    """None for an experiment that needs a newer SDK, which the server then evaluates."""
    try:
        return Experiment(config) if config["hash_version"] <= NEWEST_VERSION else None
    except ValueError:
        return None
