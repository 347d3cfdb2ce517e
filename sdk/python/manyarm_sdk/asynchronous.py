"""The clients for asyncio. They wait on threads of their own, and never in the event loop."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import Any, Self, TypeVar, Unpack

from .assignment import Assignment, Attributes, fallback
from .client import Client, Options
from .local import LocalClient
from .outbox import Delivery
from .stores import Store
from .transport import MAX_IDLE_CONNECTIONS
from .units import Unit

T = TypeVar("T")


class AsyncClient:
    """`Client`, awaited. `track` never waits, so it is a plain call here too."""

    def __init__(self, url: str, key: str, **options: Unpack[Options]) -> None:
        self._wrap(Client(url, key, **options))

    async def assign(
        self,
        experiment: str,
        unit: Unit,
        attributes: Attributes | None = None,
        *,
        default: str | None = None,
    ) -> Assignment:
        return await self._resolve(experiment, unit, attributes, default, True, None)

    async def preview(
        self,
        experiment: str,
        unit: Unit,
        attributes: Attributes | None = None,
        *,
        default: str | None = None,
    ) -> Assignment:
        return await self._resolve(experiment, unit, attributes, default, False, None)

    async def expose(self, previewed: Assignment) -> Assignment:
        if previewed.reason != "preview":
            return previewed
        experiment, arm, _, _, _, period, unit, attributes = previewed
        return await self._resolve(experiment, unit, attributes, arm, True, period)

    async def link(self, anonymous: Unit, unit: Unit) -> bool:
        deadline = monotonic() + self._client.timeout
        return await self._on_thread(self._client._link, anonymous, unit, deadline)

    async def unlink(self, anonymous: Unit, unit: Unit, timeout: float = 10.0) -> bool:
        return await self._on_thread(self._client.unlink, anonymous, unit, timeout)

    async def flush(self, timeout: float = 10.0) -> bool:
        return await self._on_thread(self._client.flush, timeout)

    async def close(self) -> bool:
        return await self._on_thread(self._client.close)

    @property
    def delivery(self) -> Delivery:
        return self._client.delivery

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _wrap(self, client: Client) -> None:
        self._client = client
        self._threads: dict[int, ThreadPoolExecutor] = {}
        self.track = client.track

    async def _resolve(self, *request: Any) -> Assignment:
        # The deadline starts now, so that time spent waiting for a thread counts against it.
        deadline = monotonic() + self._client.timeout
        return await self._on_thread(self._client._resolve, *request, deadline)

    async def _on_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        pid = os.getpid()  # A pool's threads do not survive a fork.
        if pid not in self._threads:
            self._threads = {pid: ThreadPoolExecutor(MAX_IDLE_CONNECTIONS, "manyarm")}
        return await asyncio.wrap_future(self._threads[pid].submit(function, *arguments))


class AsyncLocalClient(AsyncClient):
    """`LocalClient`, awaited. The store is an ordinary blocking one."""

    def __init__(
        self,
        url: str,
        key: str,
        *,
        store: Store | None = None,
        poll_interval: float = 10.0,
        **options: Unpack[Options],
    ) -> None:
        self._local = LocalClient(url, key, store=store, poll_interval=poll_interval, **options)
        self._store_may_block = store is not None and type(store) is not dict
        self._wrap(self._local)

    async def refresh(self, timeout: float = 10.0) -> bool:
        return await self._on_thread(self._local.refresh, timeout)

    async def _resolve(self, *request: Any) -> Assignment:
        if self._local._poller.ready and not self._store_may_block:
            try:
                if answer := self._local._evaluate(*request):
                    return answer
            except (TypeError, ValueError, AttributeError):
                return fallback(request[0], request[1], request[3], "invalid_request")
        return await super()._resolve(*request)
