"""A load balancer gives 502 if Manyarm closes an idle connection before it does."""

import socket
import subprocess
import sys

import pytest

from manyarm import web
from tests.servers import Server, wait_for

# Google Cloud's is fixed at this. AWS's and nginx's default to a minute.
LONGEST_BALANCER_SECONDS = 600
SHORT_IDLE = "import sys; from manyarm import web; web.IDLE_SECONDS = 1; web.main(*sys.argv[1:])"


def test_the_limit_outlasts_a_load_balancers():
    assert web.IDLE_SECONDS > LONGEST_BALANCER_SECONDS


@pytest.mark.faults
def test_that_limit_is_what_closes_an_idle_connection(tmp_path):
    """Scaled down to a second. Were the limit ignored, the server's own of 30 would apply."""
    server = Server(tmp_path, DATABASE_URL="")
    server.command("migrate")
    command = [sys.executable, "-P", "-c", SHORT_IDLE, "127.0.0.1", str(server.port), "1"]
    with subprocess.Popen(command, env=server.environment) as server.process:
        try:
            wait_for(server.ready, "the server")
            with socket.create_connection(("127.0.0.1", server.port), timeout=20) as client:
                client.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
                reply = client.makefile("rb").read()  # returns once the server hangs up
        finally:
            server.stop()
    assert reply.startswith(b"HTTP/1.1 200")
    assert b"connection: close" not in reply.lower()
