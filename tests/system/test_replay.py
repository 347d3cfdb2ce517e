"""A headline test, day by day through the HTTP API and the Celery task."""

import csv
import os
from collections import Counter
from datetime import timedelta
from itertools import groupby

import numpy as np
import pytest
import time_machine

from experiments import tasks
from experiments.models import Experiment
from tests.factories import LAUNCH

VIEWERS_A_DAY = 3000


def replay(api, rates):
    def post(path, body=None):
        response = api.post(f"/api/v1/{path}", body)
        assert response.status_code < 300, response.content
        return response.json()

    rng, units, clicks = np.random.default_rng(0), Counter(), Counter()
    with time_machine.travel(LAUNCH) as clock:
        post("metrics", {"key": "click", "name": "Click", "event": "click", "kind": "conversion"})
        arms = [{"key": key} for key in rates]
        definition = {"key": "story", "name": "Story", "metric": "click", "arms": arms}
        post("experiments", definition | {"practical_difference": 0.001})
        Experiment.objects.update(salt="story")
        post("experiments/story/start")
        for day in range(60):
            viewers = [f"{day}-{number}" for number in range(VIEWERS_A_DAY)]
            requests = [{"experiment": "story", "unit": viewer} for viewer in viewers]
            served = post("assign/batch", {"requests": requests})["assignments"]
            if not served[0]["enrolled"]:
                break
            today = Counter(reply["arm"] for reply in served)
            units += today
            clicked = [
                (viewer, reply["arm"])
                for viewer, reply in zip(viewers, served, strict=True)
                if rng.random() < rates[reply["arm"]]
            ]
            clicks.update(arm for _, arm in clicked)
            post(
                "observations",
                {"observations": [{"unit": v, "event": "click"} for v, _ in clicked]},
            )
            clock.shift(timedelta(days=1))
            tasks.tick()
            results = api.get("/api/v1/experiments/story/results").json()
            assert [(arm["units"], arm["total"]) for arm in results["arms"]] == [
                (units[key], clicks[key]) for key in rates
            ]

    best = max(rates, key=rates.get)
    assert results["verdict"]["kind"] in ("winner", "best_bet", "keep_control")
    assert results["verdict"]["arm"] == best
    assert today[best] > VIEWERS_A_DAY / 2
    assert {reply["arm"] for reply in served} == {best}
    print(f"day {day}: {results['verdict']}; rates {rates}; units {dict(units)}")


def test_traffic_moves_to_the_best_headline_and_every_count_is_right(api, run_tasks):
    replay(api, {"a": 0.010, "b": 0.007, "c": 0.018, "d": 0.011})


@pytest.mark.skipif("UPWORTHY_CSV" not in os.environ, reason="set UPWORTHY_CSV to the data's path")
def test_a_real_upworthy_test_replays(api, run_tasks):
    """The file's first sound four-arm test whose best headline led by 0.4 points."""
    with open(os.environ["UPWORTHY_CSV"], newline="") as file:
        sound = [row for row in csv.DictReader(file) if row["faulty_period"] in ("0", "False")]
    tests = (
        {row["arm"]: int(row["clicks"]) / int(row["impressions"]) for row in rows}
        for _, rows in groupby(sound, lambda row: row["test_id"])
    )
    replay(api, next(t for t in tests if len(t) == 4 and np.diff(sorted(t.values()))[-1] > 0.004))
