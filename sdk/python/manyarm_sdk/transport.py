"""JSON over kept HTTP connections, with one deadline for the whole of each request."""

import contextlib
import io
import json
import socket
import ssl
import threading
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from email.message import Message
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from time import monotonic
from typing import Any, NamedTuple
from urllib.parse import urlsplit

MAX_IDLE_CONNECTIONS = 32


class Reply(NamedTuple):
    body: dict[str, Any] | None  # None for 304 Not Modified.
    headers: Message


class RequestError(Exception):
    """A request failed. `status` is 0 when no usable reply came."""

    def __init__(self, message: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        self.invalid = status in (400, 409, 413)  # The content is at fault, and the server is well.


class Transport:
    def __init__(self, url: str, key: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError(f"The URL must look like https://manyarm.example.com, not {url!r}.")
        key = key.strip() if isinstance(key, str) else ""
        if not (key and key.isascii() and key.isprintable()):
            raise ValueError("A key is needed: make one with `manyarm create_key`.")
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._address = parts.hostname, parts.port or (443 if self._tls else 80)
        self._prefix = parts.path.rstrip("/") + "/api/v1/"
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        self._idle: deque[HTTPConnection] = deque()

    def request(
        self, route: str, body: object, deadline: float, headers: Mapping[str, str] | None = None
    ) -> Reply:
        """POST the body, or GET if it is None, giving up at `deadline` on the monotonic clock."""
        content = None if body is None else _encode(body)
        try:
            # The server may have closed a kept connection. Every route is safe to repeat.
            with contextlib.suppress(IndexError, ConnectionError, ssl.SSLEOFError):
                return self._exchange(self._idle.pop(), route, content, deadline, headers)
            return self._exchange(self._connect(deadline), route, content, deadline, headers)
        except (OSError, HTTPException) as error:
            raise RequestError(f"no reply from the server ({str(error) or 'timed out'})") from error

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _connect(self, deadline: float) -> HTTPConnection:
        timeout = _remaining(deadline)
        connection = (
            HTTPSConnection(*self._address, timeout=timeout, context=self._tls)
            if self._tls
            else HTTPConnection(*self._address, timeout=timeout)
        )
        connected: Future[HTTPConnection] = Future()

        def connect() -> None:
            try:
                connection.connect()
                connected.set_result(connection)
            except (OSError, UnicodeError) as error:
                connected.set_exception(OSError(error))

        # Looking up a name obeys no timeout, so it happens on a thread that can be left behind.
        if not start_thread(connect, "manyarm-connect"):
            connect()
        return connected.result(timeout)

    def _exchange(
        self,
        connection: HTTPConnection,
        route: str,
        content: bytes | None,
        deadline: float,
        headers: Mapping[str, str] | None,
    ) -> Reply:
        sock = connection.sock
        try:
            sock.settimeout(_remaining(deadline))
            connection.response_class = lambda *_, **__: HTTPResponse(_Reader(sock, deadline))  # type: ignore[assignment,arg-type]
            method = "GET" if content is None else "POST"
            connection.request(
                method, self._prefix + route, content, {**self._headers, **(headers or {})}
            )
            with connection.getresponse() as response:
                received = response.read()
        except BaseException:
            connection.close()
            raise
        if connection.sock and len(self._idle) < MAX_IDLE_CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.close()
        return _reply(response, received)


class _Reader(io.RawIOBase):
    """A socket's timeout starts again with each byte. This one's runs to a deadline."""

    def __init__(self, sock: socket.socket, deadline: float) -> None:
        self._sock = sock
        self._file = sock.makefile("rb", buffering=0)
        self._deadline = deadline

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._sock.settimeout(_remaining(self._deadline))
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()


def start_thread(target: Any, name: str) -> bool:
    """Start a daemon thread, which Python refuses to do while it is shutting down."""
    try:
        threading.Thread(target=target, name=name, daemon=True).start()
    except RuntimeError:
        return False
    return True


def _remaining(deadline: float) -> float:
    if (seconds := deadline - monotonic()) <= 0:
        raise TimeoutError("timed out")
    return seconds


def _encode(body: object) -> bytes:
    try:
        return json.dumps(body, separators=(",", ":"), default=str, allow_nan=False).encode()
    except (ValueError, TypeError, RuntimeError):
        pass
    try:
        # JSON has no NaN. One among the attributes becomes null, and costs nothing else.
        text = json.dumps(body, default=str, skipkeys=True)
        return json.dumps(json.loads(text, parse_constant=lambda _: None)).encode()
    except (ValueError, RuntimeError) as error:
        raise RequestError(f"it cannot be written as JSON ({error})", 400) from error


def _reply(response: HTTPResponse, content: bytes) -> Reply:
    if response.status == 304:
        return Reply(None, response.headers)
    try:
        body = json.loads(content)
    except ValueError:
        body = None
    if response.status >= 300:
        cause = body.get("error") if isinstance(body, dict) else None
        wait = response.headers.get("Retry-After", "")
        raise RequestError(
            f"the server answered {response.status}: {cause or response.reason}",
            response.status,
            int(wait) if wait.isdecimal() else 0,
        )
    if not isinstance(body, dict):
        raise RequestError("the reply was not Manyarm's: check the URL")
    return Reply(body, response.headers)
