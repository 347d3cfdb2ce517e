from datetime import timedelta

import pytest
import time_machine

from experiments.design.sizing.baselines import estimate_baseline
from experiments.models import Assignment, Metric
from tests.admin.people import url
from tests.design.filling import Form, text_of
from tests.factories import make_metric, make_running
from tests.metrics.rows import at, enrol, named, observe

REVENUE = {"kind": "sum", "event": "purchase"}
SHOES = [{"attribute": "category", "operator": "equals", "value": "shoes"}]


@pytest.fixture(autouse=True)
def _three_days_on():
    with time_machine.travel(at(72), tick=False):
        yield


@pytest.fixture
def visitors(db):
    """Of 200, 20 buy shoes for 50 and 30 buy hats for 10."""
    units = named("visitor", 200)
    observe(units, 1, "visit")
    observe(units[:20], 2, values=50, properties={"category": "shoes"})
    observe(units[20:50], 2, values=10, properties={"category": "hats"})
    return units


def preview(api, **definition):
    reply = api.post("/api/v1/metric-previews", definition)
    assert reply.status_code == 200, reply.text
    return reply.json()


@pytest.mark.parametrize(
    ("definition", "value"),
    [
        ({"kind": "conversion", "event": "purchase"}, 0.25),
        (REVENUE, 6.5),
        (REVENUE | {"filters": SHOES}, 5),
        (REVENUE | {"window_hours": 0.5}, 0),
    ],
)
def test_with_no_experiment_it_is_measured_on_those_who_sent_events(
    api, visitors, definition, value
):
    found = preview(api, **definition)
    assert found["value"] == pytest.approx(value)
    assert "200 units that sent an event" in found["text"]
    assert not Metric.objects.exists()
    assert not Assignment.objects.exists()


@pytest.mark.parametrize("is_enrolled", [False, True])
def test_each_kind_gives_its_plain_figure(api, visitors, is_enrolled):
    if is_enrolled:
        enrol(make_running(), visitors, 0)
    observe(visitors, 3, "load", values=[*range(1, 200), 5_000])
    observe(visitors[:100], 30, "visit")
    observe(visitors[:4], 30, "refund", values=50)
    for definition, value in [
        ({"kind": "quantile", "quantile": 0.95, "event": "load"}, 190.05),
        ({"kind": "sum", "event": "load"}, 124.5),
        ({"kind": "funnel", "steps": ["visit", "purchase", "load"]}, 0.25),
        ({"kind": "active_days", "event": "visit", "window_hours": 48}, 1.5),
        (REVENUE | {"subtract_event": "refund", "subtract_window_hours": 48}, 5.5),
    ]:
        found = preview(api, **definition)
        assert found["value"] == pytest.approx(value)
        assert ("of the experiment" in found["text"]) == is_enrolled


def test_an_experiment_of_long_ago_is_not_recent_data(api, visitors):
    enrol(make_running(), visitors, 0)
    observe(named("new", 10), 24 * 88, values=7)
    with time_machine.travel(at(24 * 90)):
        assert preview(api, **REVENUE)["value"] == 7


def test_a_ratio_is_measured_too(api, visitors):
    make_metric("revenue", **REVENUE)
    make_metric("orders", kind="count", event="purchase")
    found = preview(api, kind="ratio", numerator="revenue", denominator="orders")
    assert found["value"] == pytest.approx(26)


def test_an_experiments_units_are_preferred_as_they_include_the_silent(api, visitors):
    enrol(make_running(), [*visitors, *named("silent", 300)], 0)
    found = preview(api, **REVENUE)
    assert found == {"value": 2.6, "text": "Measured on 500 units of the experiment Checkout."}


def test_units_that_came_at_once_in_the_order_of_their_outcomes_are_all_sampled(api):
    observe(enrol(make_running(), named("unit", 2_000), 0)[:500], values=100)
    assert preview(api, **REVENUE)["value"] == 25


def test_it_says_why_a_value_is_missing_or_may_be_low(api, visitors):
    misspelt = [SHOES[0] | {"attribute": "categroy"}]
    assert preview(api, **REVENUE, filters=misspelt)["text"].endswith("Did you mean “category”?")
    assert preview(api, kind="sum", event="purchse") == {
        "value": None,
        "text": "“purchse” has not arrived yet. If it should have, check its spelling.",
    }
    assert "sent with a value" in preview(api, kind="sum", event="visit")["text"]
    assert "For 200 of them" in preview(api, **REVENUE, window_hours=100)["text"]


def test_events_of_long_ago_give_no_value(api, visitors):
    with time_machine.travel(at(0) + timedelta(days=60)):
        assert preview(api, **REVENUE)["value"] is None


def test_a_definition_that_could_not_be_saved_is_refused(api):
    assert api.post("/api/v1/metric-previews", {"kind": "sum"}).status_code == 400


def test_the_form_shows_the_value_before_the_metric_has_a_name(manager, visitors):
    form = Form(manager, url("experiments_metric_add"))
    form.path = url("metric_preview")
    assert "Say what to measure" in text_of(form.submit())
    assert text_of(form.submit(event="purchase")).startswith("On recent data: 25%")
    assert text_of(form.submit(REVENUE)).startswith("On recent data: 6.5")
    assert not Metric.objects.exists()


def test_the_form_of_a_measured_metric_shows_its_value(manager, visitors):
    metric = make_running().metric
    form = Form(manager, url("experiments_metric_change", metric.pk))
    form.path = url("metric_preview", metric.pk)
    assert text_of(form.submit()).startswith("On recent data: 25%")


def test_the_planner_estimates_a_filtered_metric_from_senders(visitors):
    found = estimate_baseline(Metric(**REVENUE, filters=SHOES), at(72))
    assert (found.mean, found.sd) == pytest.approx((5, 15))
