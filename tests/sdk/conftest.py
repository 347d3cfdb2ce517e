import pytest

from tests.sdk.relay import Relay


@pytest.fixture
def stub():
    relay = Relay()
    yield relay
    relay.stop()
