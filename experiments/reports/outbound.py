"""The one function that makes outbound HTTP requests.

A URL is a secret, so no error here repeats any of it, nor the text of an exception that might.
"""

import http.client
import socket
import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from urllib.parse import quote, urlsplit

from experiments.jobs.runs import GiveUp, TryAgain

CONNECT_SECONDS = 5
REPLY_SECONDS = 15
MAX_ADDRESSES = 4
LONGEST_WAIT = 24 * 3600
_NAT64 = IPv6Network("64:ff9b::/96")


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    retry_after: timedelta | None


def post(url: str, body: bytes, headers: Mapping[str, str], *, allow_private: bool) -> Reply:
    """Post JSON. Raises GiveUp for a refused address or a redirect, TryAgain for no reply."""
    parts = urlsplit(url)
    host, secure = parts.hostname or "", parts.scheme == "https"
    port = parts.port or (443 if secure else 80)
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    try:
        with _connect(host, port, allow_private) as sock, _deadline(sock):
            connection: http.client.HTTPConnection
            if secure:
                tls = ssl.create_default_context()
                connection = http.client.HTTPSConnection(host, port, context=tls)
                connection.sock = tls.wrap_socket(sock, server_hostname=host)
            else:
                connection = http.client.HTTPConnection(host, port)
                connection.sock = sock
            with closing(connection):
                connection.request(
                    "POST",
                    quote(target, safe="%/?&=+:@,;!$'()*[]"),
                    body,
                    {"Content-Type": "application/json", "User-Agent": "Manyarm", **headers},
                )
                with connection.getresponse() as response:
                    reply = Reply(response.status, response.read(200), _retry_after(response))
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise TryAgain(_describe(error)) from None
    if 300 <= reply.status < 400:
        raise GiveUp(
            f"The receiver answered {reply.status}, and redirects are not followed. "
            "Give the channel the final URL."
        )
    return reply


def check_address(text: str, allow_private: bool) -> None:
    address = ip_address(text)
    if isinstance(address, IPv6Address):  # these three kinds carry an IPv4 address inside
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    if address.is_link_local or address.is_multicast or address.is_unspecified:
        raise GiveUp("The URL leads to a link-local, multicast or empty address: never allowed.")
    internal = address.is_reserved or getattr(address, "is_site_local", False)
    if (internal or not address.is_global) and not allow_private:
        raise GiveUp(
            "The URL leads to a private or loopback address. "
            "An administrator can allow that on the channel's page."
        )


def _connect(host: str, port: int, allow_private: bool) -> socket.socket:
    """Resolve once, and connect to the very addresses checked: a second look-up could differ."""
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    for *_, address in found:
        check_address(str(address[0]), allow_private)
    failure = OSError()
    for family, kind, protocol, _, address in found[:MAX_ADDRESSES]:
        try:
            with socket.socket(family, kind, protocol) as sock:
                sock.settimeout(CONNECT_SECONDS)
                sock.connect(address)
                sock.settimeout(REPLY_SECONDS)
                return sock.dup()
        except OSError as error:
            failure = error
    raise failure


@contextmanager
def _deadline(sock: socket.socket) -> Iterator[None]:
    """A socket's timeout starts again with each byte, so alone it cannot stop a slow drip."""
    expired = threading.Event()
    with sock.dup() as handle:  # TLS takes the original over

        def expire() -> None:
            expired.set()
            with suppress(OSError):
                handle.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(REPLY_SECONDS, expire)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            if expired.is_set():
                raise TimeoutError


def _retry_after(response: http.client.HTTPResponse) -> timedelta | None:
    seconds = response.getheader("Retry-After", "").strip()
    return timedelta(seconds=min(float(seconds), LONGEST_WAIT)) if seconds.isdecimal() else None


def _describe(error: Exception) -> str:
    match error:
        case TimeoutError():
            return "The receiver did not answer in time."
        case socket.gaierror():
            return "The URL's host name could not be resolved."
        case ConnectionRefusedError():
            return "The receiver refused the connection."
        case ssl.SSLCertVerificationError():
            return (
                "The receiver's TLS certificate is not trusted, has expired or names another host."
            )
    return f"The connection failed ({type(error).__name__})."
