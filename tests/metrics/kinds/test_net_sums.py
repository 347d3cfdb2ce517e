import csv
import io

import numpy as np
import pytest
from django.core.exceptions import ValidationError

from tests.admin.people import url, words
from tests.factories import make_draft, make_metric, make_running
from tests.metrics.kinds.units import bootstrap_error, enrol_arm, send, shown_error
from tests.metrics.rows import enrol, figures, link, observe, update
from tests.transfer.importing import exported

pytestmark = pytest.mark.django_db


def net_revenue(**values):
    values = {"subtract_event": "refund", "subtract_window_hours": 120} | values
    return make_metric("net", kind="sum", event="purchase", **values)


def sell(experiments, hours, refunded=True):
    """Green sells 13% more, and returns leave it with 17% less. Gives the arms' net outcomes."""
    arms = []
    for arm, (buyers, returns) in enumerate([(1000, 100), (1130, 383)]):
        for experiment in experiments:
            units = enrol_arm(experiment, arm, 2500, hours)
        observe(units[:buyers], hours + 1, values=50)
        if refunded:
            observe(units[:returns], hours + 96, "refund", values=50)
        arms.append([50] * (buyers - returns) + [0] * (2500 - buyers + returns))
    return arms


def test_sales_that_come_back_do_not_ship():
    net_revenue()
    make_metric("gross", kind="sum", event="purchase")
    options = {"practical_difference": 1, "min_days": 0}
    gross, net = (make_running(key, metric=key, **options) for key in ("gross", "net"))
    arms = sell([gross, net], 1)
    results = update(gross, 30).results
    assert results.arms[1].mean / results.arms[0].mean == pytest.approx(1.13)
    assert results.verdict.arm == "green"
    assert update(net, 30).results.verdict.kind == "collecting"

    results = update(net, 130).results
    control, green = results.arms
    assert green.mean / control.mean == pytest.approx(0.83)
    assert (results.verdict.kind, results.verdict.arm) == ("keep_control", "control")
    assert shown_error(green) == pytest.approx(bootstrap_error(arms, np.mean, 100), rel=0.2)


def test_a_quick_test_does_not_ship_on_sales_whose_refunds_are_yet_to_come():
    net_revenue()
    quick = {"cadence": "minutely", "min_days": 0, "max_days": 1}
    experiment = make_running(metric="net", practical_difference=1, **quick)
    sell([experiment], 1)
    assert update(experiment, 12).results.verdict.kind == "collecting"


@pytest.mark.parametrize(
    "values",
    [
        {"metric": "net"},
        {"guardrails": [{"metric": "net", "tolerance": 1}]},
        {"secondary_metrics": ["net"]},
    ],
)
def test_a_pool_cannot_wait_for_refunds(values):
    net_revenue()
    with pytest.raises(ValidationError, match="before refunds have come") as refusal:
        make_draft(members=["north", "south"], **values)
    assert refusal.value.message_dict.keys() == values.keys()


def test_the_page_says_how_much_is_still_to_come(manager):
    net_revenue()
    experiment = make_running(metric="net", ask_first=True)
    sell([experiment], 1)
    subtracted = update(experiment, 30).results.metric.subtracted
    assert (subtracted.so_far, subtracted.open_units, subtracted.to_come) == ((0, 0), 5000, None)
    sell([experiment], 100)
    subtracted = update(experiment, 130).results.metric.subtracted
    assert (subtracted.so_far, subtracted.open_units) == ((5000, 19150), 5000)
    assert subtracted.to_come == pytest.approx((5000, 19150))
    page = words(manager.get(url("experiment_results", experiment.pk)))
    assert "5,000 units (50%) are still within their 5 days" in page
    assert "about 24,150 more is to come" in page


def test_each_event_has_its_own_window_and_a_refund_may_have_either_sign():
    net_revenue()
    make_metric("orders", kind="count", event="purchase")
    make_metric("each", kind="ratio", event="", numerator="net", denominator="orders")
    experiment = make_running(metric="net", secondary_metrics=["each"])
    enrol(experiment, ["a", "whole"], 0)
    send([("a", "purchase", 2, 100.0), ("a", "purchase", 30, 1000.0), ("a", "refund", 0, 7.0)])
    send([("a", "refund", 3, 10.0), ("a", "refund", 20, -20.0), ("a", "refund", 122, 5.0)])
    send(
        [("whole", "purchase", 2, 0.1), ("whole", "purchase", 2, 0.2), ("whole", "refund", 9, 0.3)]
    )
    snapshot = update(experiment, 130)
    assert figures(snapshot) == [(2, 70), (0, 0)]
    assert snapshot.responders == 2
    assert snapshot.results.secondary[0].arms[0].mean == 70 / 3
    rows = csv.DictReader(io.StringIO(exported(experiment, "outcomes").decode("utf-8-sig")))
    assert [(float(row["outcome"]), float(row["subtracted"])) for row in rows] == [
        (70, 30),
        (0, 0.3),
    ]


@pytest.mark.parametrize(
    ("orders", "refund", "net"),
    [
        ({-20: 40, 2: 100}, 40, 100),
        ({2: 100, 50: 40}, 40, 100),
        ({-20: 40, 2: 100, 50: 60}, 100, 0),
        ({50: 40}, 40, 0),
        ({}, 40, 0),
        ({2: 100, 50: 100}, 100, 50),
        ({2: 100, 50: 300}, 40, 90),
        ({2: 100, 99: 40}, 40, 60),
        ({-100: 40, 2: 100}, 40, 60),
        ({2: 100}, 110, -10),
    ],
)
def test_a_refund_counts_as_far_as_it_is_for_an_order_in_the_window(orders, refund, net):
    """Orders are by their hour, and were made before signing in. The window is from 1 to 25."""
    net_revenue()
    experiment = make_running(metric="net")
    enrol(experiment, ["a"], 0)
    link("cookie", "a")
    send([("cookie", "purchase", hours, value) for hours, value in orders.items()])
    send([("a", "refund", 60, refund), ("stranger", "purchase", 3, refund)])
    assert figures(update(experiment, 130))[0] == (1, net)


def test_selling_more_to_regular_shoppers_is_not_read_as_a_loss():
    """Each orders daily and returns three in ten. Only one day's orders are in the sum."""
    net_revenue()
    experiment = make_running(metric="net", ask_first=True)
    rng, kept = np.random.default_rng(0), []
    for arm, size in enumerate([50, 60]):
        units = np.array(enrol_arm(experiment, arm, 150))
        for hours in range(-46, 121, 24):
            values, is_returned = rng.uniform(0.8, 1.2, 150) * size, rng.random(150) < 0.3
            observe(units.tolist(), hours, values=values)
            observe(units[is_returned].tolist(), hours + 30, "refund", values=values[is_returned])
            kept += [values[~is_returned].sum()] * (hours == 2)
    assert [arm.total for arm in update(experiment, 130).results.arms] == pytest.approx(kept)


def test_the_refunds_of_a_busy_first_day_are_no_fall_in_tracking():
    net_revenue()
    experiment = make_running(metric="net", method="fixed")
    for day, size in enumerate([600, 60, 60, 60, 60]):
        for arm in range(2):
            units = enrol_arm(experiment, arm, size, 24 * day + 1)
            observe(units[: size // 2], 24 * day + 2, values=50)
            observe(units[: size // 20], 24 * day + 100, "refund", values=50)
        assert update(experiment, 24 * day + 24).results.health == ()


def test_a_refund_that_never_arrives_holds_the_verdict():
    net_revenue()
    experiment = make_running(metric="net", practical_difference=1, min_days=0)
    sell([experiment], 1, refunded=False)
    (problem,) = update(experiment, 130).results.health
    assert (problem.check, problem.holds) == ("silent_event", True)
    assert experiment.status == "running"


def test_traffic_does_not_follow_sales_whose_refunds_are_yet_to_come():
    net_revenue()
    experiment = make_running(metric="net", ask_first=True)
    sell([experiment], 1)
    assert [arm.weight for arm in update(experiment, 30).results.arms] == [0.5, 0.5]
    sell([experiment], 100)
    control, green = update(experiment, 130).results.arms
    assert control.weight >= green.weight
