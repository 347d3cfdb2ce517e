"""A content system drives a real server, whose scheduler and worker do the rest."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import Server, wait_for

pytestmark = pytest.mark.faults

STORY = {
    "key": "story",
    "name": "Story",
    "metric": "click",
    "practical_difference": 0.002,
    "arms": [{"key": "dull"}, {"key": "sharp"}],
    "max_days": 0.25,
    "start": True,
}
# It spares the test most of a minute's wait for the next turn.
AGE_IT = """
from datetime import timedelta
from django.db.models import F
from experiments.models import Arm, Experiment
Arm.objects.update(added_at=F("added_at") - timedelta(seconds=50))
Experiment.objects.update(started_at=F("started_at") - timedelta(seconds=50))
"""


def test_eight_calls_at_once_start_one_test_and_its_weights_move_unasked(tmp_path):
    with Server(tmp_path, MANYARM_TICK_SECONDS=1) as server:
        click = {"key": "click", "name": "Click", "event": "click", "kind": "conversion"}
        server.api("metrics", click | {"window_hours": 0.25})
        with ThreadPoolExecutor(8) as pool:
            replies = pool.map(
                server.request, ["POST"] * 8, ["/api/v1/experiments"] * 8, [STORY] * 8
            )
        assert sorted(status for status, _ in replies) == [200] * 7 + [201]

        asked = [{"experiment": "story", "unit": f"reader-{number}"} for number in range(600)]
        shown = server.api("assign/batch", {"requests": asked})["assignments"]
        clicks = [
            {"unit": one["unit"], "event": "click", "experiment": "story"}
            for number, (one, reply) in enumerate(zip(asked, shown, strict=True))
            if number % (3 if reply["arm"] == "sharp" else 30) == 0
        ]
        server.api("observations", {"observations": clicks})
        server.python(AGE_IT)

        def share():
            return server.api("experiments/story", method="GET")["weights"]["sharp"]

        wait_for(lambda: share() > 0.9, "the weights to move")
        later = [one | {"unit": f"later-{one['unit']}"} for one in asked]
        arms = [
            one["arm"] for one in server.api("assign/batch", {"requests": later})["assignments"]
        ]
        assert arms.count("sharp") > 500
        history = server.api("experiments/story/history", method="GET")["results"]
        assert {one["actor"] for one in history if one["kind"] == "updated"} == {"Automatic update"}
