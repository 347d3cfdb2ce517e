from unittest.mock import Mock

from experiments.jobs import broker, runs


def test_a_broker_that_failed_is_left_alone_for_a_while(monkeypatch):
    send, clock = Mock(side_effect=TimeoutError), Mock()
    monkeypatch.setattr(broker.app, "send_task", send)
    monkeypatch.setattr(broker, "time", clock)
    monkeypatch.setattr(broker, "_resting_until", 0.0)
    for seconds, attempts in [(0, 1), (1, 1), (broker.REST_SECONDS, 2)]:
        clock.monotonic.return_value = seconds
        runs.nudge([1, 2, 3])
        assert send.call_count == attempts
