"""Each broker's real client against a TLS listener, which reports whether it was sent anything."""

import runpy
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from celery import Celery
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from kombu.exceptions import OperationalError

from tests.servers import ROOT


def self_signed(folder, host):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string(f"CN={host}"), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    (folder / "broker.pem").write_bytes(certificate.public_bytes(pem) + private)
    return folder / "broker.pem"


def is_spoken_to(listener, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    with listener:
        client, _ = listener.accept()
    with suppress(OSError), context.wrap_socket(client, server_side=True) as secured:
        return bool(secured.recv(1))
    return False


@pytest.mark.parametrize("scheme", ["rediss", "amqps"])
@pytest.mark.parametrize(
    ("host", "trusted", "accepted"),
    [("localhost", False, False), ("other.test", True, False), ("localhost", True, True)],
)
def test_a_broker_needs_a_trusted_certificate_in_its_own_name(
    monkeypatch, tmp_path, scheme, host, trusted, accepted
):
    certificate = self_signed(tmp_path, host)
    listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(60)
    monkeypatch.setenv("CELERY_BROKER_URL", f"{scheme}://localhost:{listener.getsockname()[1]}/0")
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    topic = ROOT / "platform/manyarm/settings/background.py"
    app = Celery(set_as_current=False, fixups=[])
    app.config_from_object(
        runpy.run_path(str(topic), run_name="manyarm.settings.background"), namespace="CELERY"
    )
    with ThreadPoolExecutor() as pool:
        heard = pool.submit(is_spoken_to, listener, certificate)
        with app.connection_for_write() as broker, pytest.raises(OperationalError):
            broker.ensure_connection(max_retries=0)
        assert heard.result() == accepted
