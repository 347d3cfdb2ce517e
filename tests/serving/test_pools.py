from collections import Counter
from datetime import timedelta

import numpy as np
import time_machine
from hypothesis import given
from hypothesis import strategies as st

from experiments import tasks
from experiments.serving.pools import allocate
from tests.factories import LAUNCH, make_metric, make_running

STOCKS = [f"stock-{number}" for number in range(100)]


@given(st.lists(st.integers(0, 50), min_size=2, max_size=8).filter(any), st.integers(1, 400))
def test_each_arm_gets_its_share_to_within_one_member(shares, period):
    counts = Counter(allocate("salt", period, STOCKS, shares).values())
    for arm, share in enumerate(shares):
        assert abs(counts[arm] - 100 * share / sum(shares)) < 1


def test_stocks_drift_to_the_better_strategy_although_both_often_lose(api, run_tasks):
    make_metric("profit", kind="sum")
    rng, daily_profit = np.random.default_rng(1), {"value": -10, "momentum": 20}
    make_running(
        "trading", arms=daily_profit, metric="profit", members=STOCKS, practical_difference=10
    )
    requests = [{"experiment": "trading", "unit": stock} for stock in [*STOCKS, "outsider"]]
    splits, totals, units = [], Counter(), Counter()
    for day in range(6):
        with time_machine.travel(LAUNCH + timedelta(days=day, hours=1)) as clock:
            *held, outsider = api.post("/api/v1/assign/batch", {"requests": requests}).json()[
                "assignments"
            ]
            assert outsider["reason"] == "not_a_member"
            splits.append([reply["arm"] for reply in held])
            profits = [rng.normal(daily_profit[arm], 60) for arm in splits[-1]]
            clock.shift(timedelta(hours=7))
            observations = [
                {"unit": stock, "event": "profit", "value": profit}
                for stock, profit in zip(STOCKS, profits, strict=True)
            ]
            api.post("/api/v1/observations", {"observations": observations})
            for arm, profit in zip(splits[-1], profits, strict=True):
                totals[arm] += profit
                units[arm] += 1
            clock.shift(timedelta(hours=8))
            tasks.tick()
    assert splits[0].count("momentum") == 50
    assert splits[-1].count("momentum") > 85
    arms = api.get("/api/v1/experiments/trading/results").json()["arms"]
    assert {arm["key"]: arm["units"] for arm in arms} == units
    np.testing.assert_allclose(
        [arm["total"] for arm in arms], [totals[key] for key in daily_profit]
    )
