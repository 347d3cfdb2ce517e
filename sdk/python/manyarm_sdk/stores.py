"""Where a LocalClient remembers each unit's arm."""

from typing import Any, Protocol


class Store(Protocol):
    """Text by key, shared by every process and never evicted. `redis.Redis()` is one."""

    def get(self, key: str, /) -> Any:
        """The stored text (or its UTF-8 bytes), or None."""

    def __setitem__(self, key: str, value: str, /) -> None: ...


class RecentUnits:
    """The default: a bounded cache in this process. What it lacks, the server is asked."""

    def __init__(self, size: int = 50_000) -> None:
        self._size = size
        self._new: dict[str, str] = {}
        self._old: dict[str, str] = {}

    def get(self, key: str, /) -> str | None:
        return self._new.get(key, self._old.get(key))

    def __setitem__(self, key: str, value: str, /) -> None:
        if len(self._new) >= self._size:
            self._old, self._new = self._new, {}
        self._new[key] = value
