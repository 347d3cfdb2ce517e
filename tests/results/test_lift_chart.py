"""The lift by day, and the sentences about it, wherever a verdict is shown."""

import json

import pytest
from django.utils import timezone

from experiments.reports import rendering, sharing
from experiments.reports.channels import slack
from experiments.reports.digests import current_digest
from experiments.results.showing.lift_chart import lift_chart
from experiments.stats.results import ArmResult, DayLifts, Results, Verdict
from tests.admin.browsing import watched_page
from tests.admin.people import url
from tests.factories import ACTOR, make_running
from tests.metrics.rows import at, fill, update


def make_changing(conversions, key="checkout"):
    """Of 200 units a day, the control converts 40. The launch is on a Monday."""
    experiment = make_running(key, method="prove", ask_first=True)
    for day, converted in enumerate(conversions):
        fill(experiment, [40, converted], hours=24 * day + 1)
    update(experiment, 24 * len(conversions) + 2)
    return experiment


FADING = [120, 88, 68, 54, 46, 42, 38, 38, 36, 36]
WEEKENDS = [30, 30, 30, 30, 30, 80, 80] * 2


def link_to(experiment):
    link = sharing.create_share_link(experiment, label="", days=1, actor=ACTOR, now=timezone.now())
    return "/" + sharing.url_of(link).split("/", 3)[3]


@pytest.mark.parametrize(
    ("conversions", "sentence"),
    [(FADING, "green is fading"), (WEEKENDS, "green depends on the weekday")],
)
def test_a_changing_lift_is_told_wherever_the_verdict_is(manager, client, conversions, sentence):
    experiment = make_changing(conversions)
    page, shared = (
        manager.get(url("experiment_results", experiment.pk)),
        client.get(link_to(experiment)),
    )
    report = current_digest(experiment, at(400))
    texts = {
        "page": page.text,
        "shared link": shared.text,
        "email": rendering.as_html(report),
        "plain text": rendering.as_text(report),
        "slack": json.dumps(list(slack._card(report.experiments[0], "UTC"))),
    }
    assert [place for place, text in texts.items() if sentence not in text] == []
    for spec in (page.context["lift_chart"]["spec"], shared.context["lift_chart"]["spec"]):
        (series,) = spec["series"]
        assert series["data"] == pytest.approx([one / 40 - 1 for one in conversions], abs=0.005)
        assert series["low"][0] < series["data"][0] < series["high"][0]
        assert spec["titles"][5] == "Day 6, Saturday 7 Mar"


@pytest.mark.browser
def test_a_shared_link_draws_the_chart(browser, live_server):
    address = link_to(make_changing(FADING))
    with watched_page(browser, live_server.url) as page:
        page.goto(address)
        drawn = "Chart.getChart(document.querySelector('canvas')).data.datasets[0].data.length"
        assert page.evaluate(drawn) == len(FADING)


def results_of(days, arms=2, control_mean=0.5):
    rows = tuple(
        ArmResult(key=f"{n}", name=f"{n}", chance_best=n, weight=0, lift=0.1, relative_lift=0.2)
        for n in range(arms)
    )
    by_day = tuple(
        DayLifts(day=day, control_mean=control_mean, lifts=(None, *[lift] * (arms - 1)))
        for day, lift in enumerate(days, 1)
    )
    return Results(verdict=Verdict("collecting", None, ""), arms=rows, by_day=by_day)


def test_one_day_is_no_chart():
    assert lift_chart(results_of([(0.1, 0, 0.2), None])) is None


def test_many_arms_show_their_leaders():
    chart = lift_chart(results_of([(0.1, 0, 0.2)] * 2, arms=6))
    assert ([one["label"] for one in chart["spec"]["series"]], chart["left_out"]) == (
        list("345"),
        2,
    )


def test_a_starved_days_range_does_not_flatten_the_chart():
    spec = lift_chart(results_of([(0.1, 0, 0.2), (0.1, -9, 9)], control_mean=None))["spec"]
    assert (spec["percent"], spec["series"][0]["high"]) == (False, (0.2, 9))
    assert 0.2 < spec["max"] < 0.3
