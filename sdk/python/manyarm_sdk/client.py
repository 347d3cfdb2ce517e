"""The client that asks the server for each assignment."""

import logging
import math
import os
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from time import monotonic
from typing import Any, Self, SupportsFloat, TypedDict

from . import process
from .assignment import Assignment, Attributes, fallback
from .outbox import Delivery, OnDrop, Outbox
from .transport import RequestError, Transport
from .units import Token, Unit, unit_id

FAILURES_BEFORE_REST = 3
REST_SECONDS = 2.0
BAD_UNIT = (
    "a unit must be an integer, a UUID, or 1 to 255 characters, and no placeholder like 'null'"
)

log = logging.getLogger("manyarm_sdk")

Timestamp = date | str | float  # Text is ISO 8601, and a number is Unix time.


class Options(TypedDict, total=False):
    timeout: float
    flush_interval: float
    max_queue: int
    exit_timeout: float
    on_drop: OnDrop | None


class Client:
    """Safe to share between threads and across a fork. Only the constructor raises."""

    def __init__(
        self,
        url: str,
        key: str,
        *,
        timeout: float = 0.5,
        flush_interval: float = 1.0,
        max_queue: int = 100_000,
        exit_timeout: float = 3.0,
        on_drop: OnDrop | None = None,
    ) -> None:
        if min(timeout, flush_interval, max_queue, exit_timeout) <= 0:
            raise ValueError("timeout, flush_interval, max_queue and exit_timeout must be above 0.")
        self.timeout = timeout
        self._exit_timeout = exit_timeout
        self._transport = Transport(url, key)
        self._failures = 0
        self._rest_until = 0.0
        self._queueing = max_queue, flush_interval, on_drop
        self._observations = Outbox("observations", self._send_observations, *self._queueing)
        self._links = Outbox("links", self._send_link, *self._queueing, batch_size=1)
        self._outboxes = [self._observations, self._links]
        process.watch(self)

    def assign(
        self,
        experiment: str,
        unit: Unit,
        attributes: Attributes | None = None,
        *,
        default: str | None = None,
    ) -> Assignment:
        """The unit's arm, enrolling it if it is new. On any failure the arm is `default`."""
        return self._resolve(experiment, unit, attributes, default, True)

    def preview(
        self,
        experiment: str,
        unit: Unit,
        attributes: Attributes | None = None,
        *,
        default: str | None = None,
    ) -> Assignment:
        """The arm that `assign` would give, enrolling no one. `expose` it when it is shown."""
        return self._resolve(experiment, unit, attributes, default, False)

    def expose(self, previewed: Assignment) -> Assignment:
        """Enrol the unit in the arm that it previewed, even if the weights have moved since."""
        if previewed.reason != "preview":
            return previewed
        experiment, arm, _, _, _, period, unit, attributes = previewed
        return self._resolve(experiment, unit, attributes, arm, True, period)

    def track(
        self,
        event: str,
        unit: Unit,
        value: SupportsFloat | None = None,
        *,
        properties: Mapping[str, Any] | None = None,
        id: str | int | None = None,
        timestamp: Timestamp | None = None,
        experiment: str | None = None,
        replace: bool = False,
    ) -> None:
        """Queue an observation. An event's `id` counts once, and `replace` corrects it.

        With `experiment`, it counts in that one alone.
        """
        try:
            observation: dict[str, Any] = {
                "id": os.urandom(16).hex() if id is None else str(id),
                "unit": unit_id(unit),
                "event": event,
            }
            if not observation["unit"]:
                raise ValueError(BAD_UNIT)
            if value is not None:
                observation["value"] = float(value)
                if not math.isfinite(observation["value"]):
                    raise ValueError("the value must be a finite number")
            if properties:
                observation["properties"] = dict(properties)
            if timestamp is not None:
                observation["timestamp"] = _as_sent(timestamp)
            if experiment is not None:
                observation["experiment"] = experiment
            if replace:
                if id is None:
                    raise ValueError("replace needs the id of the observation to correct")
                observation["replace"] = True
                observation.setdefault("timestamp", None)  # which keeps the stored time
        except (ValueError, TypeError, AttributeError, OverflowError) as error:
            self._observations.drop(f"{event!r} is invalid: {error}")
        else:
            self._observations.put((observation, monotonic()))

    def link(self, anonymous: Unit, unit: Unit) -> bool:
        """Make two ids one unit. If the server does not confirm in time, it is retried later."""
        return self._link(anonymous, unit, monotonic() + self.timeout)

    def unlink(self, anonymous: Unit, unit: Unit, timeout: float = 10.0) -> bool:
        """Undo a wrong link, with a server key. True if it is gone; it is not retried."""
        deadline = monotonic() + timeout
        # What is queued may hold the link itself, or an arm that one of the two must keep.
        if not self.flush(timeout):
            return False
        body = {"anonymous": unit_id(anonymous), "unit": unit_id(unit)}
        try:
            self._call("links/undo", body, deadline)
        except RequestError:
            return False
        return True

    def flush(self, timeout: float = 10.0) -> bool:
        """Send what is queued, waiting at most `timeout` seconds. True if none of it is left."""
        deadline = monotonic() + timeout
        flushed = [outbox.flush(deadline) for outbox in self._outboxes]
        return all(flushed)

    def close(self) -> bool:
        """Flush for at most `exit_timeout`, and report the rest as dropped. Runs at exit."""
        deadline = monotonic() + self._exit_timeout
        closed = [outbox.close(deadline) for outbox in self._outboxes]
        self._transport.close()
        return all(closed)

    @property
    def delivery(self) -> Delivery:
        return Delivery(*map(sum, zip(*(box.counts() for box in self._outboxes), strict=True)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _resolve(
        self,
        experiment: str,
        unit: Unit,
        attributes: Attributes | None,
        default: str | None,
        enrol: bool,
        period: int | None = None,
        deadline: float | None = None,
    ) -> Assignment:
        body: dict[str, Any] = {"experiment": experiment, "unit": unit_id(unit)}
        if not body["unit"] or not isinstance(attributes or {}, Mapping):
            cause = "attributes must be a mapping" if body["unit"] else BAD_UNIT
            log.warning("Manyarm gave the default for %r: %s.", experiment, cause)
            return fallback(experiment, unit, default, "invalid_request")
        if isinstance(unit, Token):
            unit.complete = False  # The server may enrol it, and the reply may be lost.
        if attributes:
            body["attributes"] = attributes = dict(attributes)
        if not enrol:
            body["enrol"] = False
        if period is not None:
            body["period"] = period
        try:
            reply = self._call("assign", body, deadline or monotonic() + self.timeout)
            answer = Assignment(
                experiment,
                default if reply["arm"] is None else reply["arm"],
                reply["payload"],
                reply["enrolled"],
                reply["reason"],
                reply.get("period"),
                unit,
                attributes,
            )
        except (RequestError, KeyError) as error:
            invalid = isinstance(error, RequestError) and error.invalid
            return fallback(
                experiment, unit, default, "invalid_request" if invalid else "unavailable"
            )
        self._learn(answer, reply.get("ticket"))
        return answer

    def _learn(self, answer: Assignment, ticket: str | None) -> None:
        """A client that evaluates for itself remembers what the server answered."""

    def _link(self, anonymous: Unit, unit: Unit, deadline: float) -> bool:
        body = {"anonymous": unit_id(anonymous), "unit": unit_id(unit)}
        if not all(body.values()):
            self._links.drop(BAD_UNIT)
            return False
        try:
            self._call("links", body, deadline)
        except RequestError:
            self._links.put(body)
            return False
        return True

    def _call(self, route: str, body: object, deadline: float) -> dict[str, Any]:
        """A request that the caller waits for. While the server is down, few callers wait."""
        if self._failures >= FAILURES_BEFORE_REST:
            if monotonic() < self._rest_until:
                raise RequestError("the server is down")
            self._rest_until = deadline + REST_SECONDS  # This caller alone finds out.
        try:
            reply = self._transport.request(route, body, deadline).body
        except RequestError as error:
            log.warning("Manyarm could not use /%s: %s.", route, error)
            self._failures = 0 if error.invalid else self._failures + 1
            self._rest_until = monotonic() + REST_SECONDS
            raise
        self._failures = 0
        return reply or {}

    def _send_observations(self, batch: list[Any], deadline: float) -> dict[str, Any] | None:
        # Each time is `sent_at` less an age on the monotonic clock. The server keeps the age and
        # substitutes its own time, so the wall clock may be wrong, or jump.
        now, sent_at = monotonic(), datetime.now(UTC)
        observations = [
            {"timestamp": (sent_at - timedelta(0, now - tracked)).isoformat(), **observation}
            for observation, tracked in batch
        ]
        body = {"observations": observations, "sent_at": sent_at.isoformat()}
        return self._transport.request("observations", body, deadline).body

    def _send_link(self, batch: list[Any], deadline: float) -> dict[str, Any] | None:
        return self._transport.request("links", batch[0], deadline).body

    def _after_fork(self) -> None:
        self._transport.close()  # Replies on a shared connection would reach the wrong process.
        for outbox in self._outboxes:
            outbox.reset()


def _as_sent(timestamp: Timestamp) -> str | float:
    """The server reads text and numbers, and its reason for refusing one is reported."""
    if isinstance(timestamp, datetime):
        return timestamp.astimezone(UTC).isoformat()
    if isinstance(timestamp, date):
        return timestamp.isoformat()
    if isinstance(timestamp, str):
        return timestamp
    if not math.isfinite(timestamp):
        raise ValueError("the timestamp must be a finite number")
    return float(timestamp)
