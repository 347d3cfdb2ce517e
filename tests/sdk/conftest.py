import itertools

import pytest

from tests.sdk.relay import Relay
from tests.sdk.trial import Trial
from tests.servers import Server, free_port

MAKE_KEYS = """
from tests.factories import make_key
print(make_key("client"), make_key("server"), make_key("client", ["http://localhost:{}"]))
"""
_numbers = itertools.count()


@pytest.fixture
def stub():
    relay = Relay()
    yield relay
    relay.stop()


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("sdk")) as server:
        server.site_port = free_port()
        keys = server.python(MAKE_KEYS.format(server.site_port))
        server.client_key, server.server_key, server.site_key = keys.split()
        yield server


@pytest.fixture
def trial(server):
    """A running experiment of the test's own, behind a relay that can misbehave."""
    trial = Trial(server, f"trial-{next(_numbers)}")
    yield trial
    trial.relay.stop()
