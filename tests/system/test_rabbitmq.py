"""A real server whose RabbitMQ drops its connections, or stops reading from them."""

import pytest

from tests.rabbitmq import RabbitMQ
from tests.servers import Server, wait_for
from tests.system.rig import QUICK, make_updates_due

pytestmark = pytest.mark.rabbitmq


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with RabbitMQ(tmp_path_factory.mktemp("rabbitmq")) as node:
        yield node


@pytest.fixture(scope="module")
def server(broker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    with Server(folder, CELERY_BROKER_URL=broker.url, **QUICK) as server:
        broker.wait()
        expect_an_update_unasked(server, "first")
        yield server
        assert "process ended" not in server.log


def is_updated(server, key):
    return bool(server.api(f"experiments/{key}/updates", method="GET")["results"])


def expect_an_update_unasked(server, key):
    server.launch(key)
    make_updates_due(server)
    wait_for(lambda: is_updated(server, key), "the update")


def test_ticks_go_on_after_the_broker_drops_every_connection(server, broker):
    broker.control("close_all_connections", "for maintenance")
    wait_for(lambda: "Connection to broker lost" in server.log, "the worker to notice")
    expect_an_update_unasked(server, "after-the-drop")


def test_a_stop_returns_under_a_memory_alarm_and_its_update_follows_the_alarm(server, broker):
    server.launch("stopped")
    broker.control("set_vm_memory_high_watermark", "0")
    try:
        assert server.api("experiments/stopped/stop")["status"] == "concluded"
        assert "The broker is down" in server.log
        assert server.api("assign", {"experiment": "first", "unit": "ann"})["enrolled"]
    finally:
        broker.control("set_vm_memory_high_watermark", "0.4")
    wait_for(lambda: is_updated(server, "stopped"), "the last update")
    expect_an_update_unasked(server, "after-the-alarm")


def test_work_resumes_after_the_broker_was_down_for_several_ticks(server, broker):
    failed_ticks = server.log.count("Message Error")
    broker.control("stop_app")
    wait_for(lambda: server.log.count("Message Error") >= failed_ticks + 2, "two ticks to fail")
    broker.control("start_app")
    expect_an_update_unasked(server, "after-the-restart")
