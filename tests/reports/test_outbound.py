"""The resolver is always a stub. So is connect, unless the answer is the test's own server."""

import socket
import ssl
import threading
from contextlib import suppress

import pytest
import trustme

from experiments.jobs.runs import GiveUp, TryAgain
from experiments.reports import outbound
from tests.reports.receivers import SECRET_PATH, web_receiver

URL = f"http://hooks.example.test{SECRET_PATH}"
PUBLIC = "93.184.216.34"


@pytest.fixture
def resolve(monkeypatch):
    """Each look-up takes the next answer, a list of addresses."""
    answers = []

    def getaddrinfo(host, port, **_):
        return [
            (
                socket.AF_INET6 if ":" in one else socket.AF_INET,
                socket.SOCK_STREAM,
                6,
                "",
                (one, port),
            )
            for one in answers.pop(0)
        ]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return answers


@pytest.fixture
def dialled(monkeypatch):
    addresses = []

    def connect(self, address):
        addresses.append(address[0])
        raise ConnectionRefusedError

    monkeypatch.setattr(socket.socket, "connect", connect)
    return addresses


@pytest.fixture
def own_url(resolve, receiver):
    resolve.append(["127.0.0.1"])
    return f"http://hooks.example.test:{receiver.server_port}{SECRET_PATH}"


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "10.1.2.3", "172.16.0.9", "192.168.1.1", "100.64.0.1", "::1", "fd00::1"),
        *("fec0::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "::a00:1"),
    ],
)
def test_a_private_address_is_refused_before_connecting(resolve, dialled, address):
    resolve.append([PUBLIC, address])
    with pytest.raises(GiveUp, match="private or loopback"):
        outbound.post(URL, b"{}", {}, allow_private=False)
    assert dialled == []


@pytest.mark.parametrize("address", ["169.254.7.7", "fe80::1", "224.0.0.9", "0.0.0.0"])
def test_some_addresses_are_refused_even_when_private_ones_are_allowed(resolve, dialled, address):
    resolve.append([address])
    with pytest.raises(GiveUp, match="never allowed"):
        outbound.post(URL, b"{}", {}, allow_private=True)
    assert dialled == []


def test_the_addresses_checked_are_the_ones_dialled(resolve, dialled):
    resolve += [[PUBLIC, "93.184.216.35"], ["10.0.0.1"]]
    with pytest.raises(TryAgain, match="refused the connection"):
        outbound.post(URL, b"{}", {}, allow_private=False)
    assert dialled == [PUBLIC, "93.184.216.35"]


def test_loopback_is_reached_only_when_allowed(own_url, resolve, receiver):
    with pytest.raises(GiveUp):
        outbound.post(own_url, b"{}", {}, allow_private=False)
    assert receiver.requests == []
    resolve.append(["127.0.0.1"])
    assert outbound.post(f"{own_url}?to=Zoë%20B", b"{}", {}, allow_private=True).status == 200
    (request,) = receiver.requests
    assert request.path == f"{SECRET_PATH}?to=Zo%C3%AB%20B"
    assert request.headers["Host"] == f"hooks.example.test:{receiver.server_port}"


def test_a_redirect_is_not_followed(own_url, receiver):
    receiver.answers.append((307, {"Location": receiver.url}, b""))
    with pytest.raises(GiveUp, match="redirects are not followed"):
        outbound.post(own_url, b"{}", {}, allow_private=True)
    assert len(receiver.requests) == 1


def test_a_reply_that_drips_is_cut_off(own_url, receiver, monkeypatch):
    def drip(handler):
        with suppress(OSError):
            handler.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            for _ in range(500):
                handler.wfile.write(b"a")
                threading.Event().wait(0.02)
            handler.wfile.write(b"\r\n\r\n")

    monkeypatch.setattr(outbound, "REPLY_SECONDS", 0.3)
    receiver.answers.append(drip)
    with pytest.raises(TryAgain, match="did not answer in time"):
        outbound.post(own_url, b"{}", {}, allow_private=True)


def test_tls_checks_the_certificate_against_the_host_name(resolve, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("hooks.example.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    resolve += [["127.0.0.1"]] * 2
    with web_receiver(tls=tls) as receiver:
        good, bad = (
            f"https://{n}.example.test:{receiver.server_port}/" for n in ("hooks", "other")
        )
        assert outbound.post(good, b"{}", {}, allow_private=True).body == b"ok"
        with pytest.raises(TryAgain, match="certificate"):
            outbound.post(bad, b"{}", {}, allow_private=True)
    assert len(receiver.requests) == 1
