import re
from dataclasses import replace

import pytest
from django.template import Context, Template
from hypothesis import given
from hypothesis import strategies as st

from experiments.admin.results import trends
from experiments.design import editing
from experiments.models import Run, Snapshot
from experiments.results import display
from experiments.results.showing.layout import Axis
from experiments.stats.results import ArmComparison, MetricSummary
from tests.admin import scenes
from tests.admin.people import charts, signed_in, url, words
from tests.factories import make_draft, make_running
from tests.metrics.rows import at, update


@pytest.fixture
def manager(db):
    return signed_in()


def results_of(client, experiment, **query):
    return client.get(url("experiment_results", experiment.pk), query)


def test_the_verdict_and_next_action_come_before_the_evidence(manager):
    experiment = scenes.decided()
    response = results_of(manager, experiment)
    text, green = words(response), experiment.snapshot.results.arms[1]
    assert text.index("Ship green: it beats") < text.index("Ship green Units") < text.index("Lift")
    plain = "200 80 converted 40% plain +300.0%"
    assert f"green {plain} {display.lift(green)} {display.lift_interval(green)} >99%" in text
    assert f"{url('experiment_action', experiment.pk, 'ship')}?arm=green" in response.text


def test_a_draft_opens_at_its_plan_and_a_new_test_says_what_to_check(manager):
    draft = make_draft("idea")
    assert results_of(manager, draft).url == url("experiment_launch", draft.pk)
    assert "Check what is arriving" in words(results_of(manager, make_running()))


def test_guardrails_secondary_metrics_and_segments_are_shown_for_what_they_are(manager):
    text = words(results_of(manager, scenes.rich()))
    assert "Arm refund must not rise by 10 pts" in text
    assert re.search(r"Arm 2 Retired 100 100 affected 100% plain \+96 pts [^A]* Does harm", text)
    assert "These decide nothing." in text
    assert "stands out among them all. Arm spend" in text
    assert re.search("Segments Exploratory .* Arm left .* Arm right", text)


def test_with_many_arms_the_lesser_tables_keep_the_leaders_and_the_harmful(manager):
    experiment = scenes.rich(arms=12)

    def guarded(**query):
        rows = results_of(manager, experiment, **query).context["guardrails"][0]["rows"]
        return [row["arm"].name for row in rows]

    assert (len(guarded()), guarded()[0], guarded()[-1]) == (6, "Arm 0", "Arm 11")
    assert len(guarded(arms="all")) == 12


def test_the_body_renders_from_results_alone_and_states_the_cap_and_cuped(
    db, django_assert_num_queries
):
    metric = MetricSummary(
        key="spend", name="Spend", kind="sum", cap=2048, capped_units=3, variance_reduction=0.42
    )
    results = replace(scenes.decided().snapshot.results, metric=metric)
    with django_assert_num_queries(0):
        body = Template("{% load manyarm %}{% results_body r %}").render(Context({"r": results}))
    assert "at most 2,048 in the lift; 3 units were above" in body
    assert "removed 42% of the noise (CUPED)" in body
    assert "/admin/" not in body


def test_charts_keep_each_arm_in_one_colour_and_begin_an_added_arm_late(manager):
    experiment = scenes.decided()
    editing.add_arm(experiment.pk, {"key": "late"}, "test", at(51))
    assert "An arm was added or retired after" in words(results_of(manager, experiment))
    snapshot = update(experiment, 72)
    weights, chance, means = charts(results_of(manager, experiment))
    for chart in (weights, chance, means):
        assert [series["colour"] for series in chart["series"]] == list(display.PALETTE[:3])
    assert [series["data"][0] for series in weights["series"]] == [0.5, 0.5, 0]
    last = [series["data"][-1] for series in weights["series"]]
    assert last == pytest.approx(snapshot.new_weights, rel=1e-4)
    assert chance["series"][2]["data"][:2] == [None, None]
    assert means["series"][1]["data"] == [0.4, 0.4, 0.4]


def test_hourly_updates_are_thinned_to_a_drawable_number_ending_at_the_latest(manager):
    experiment = scenes.decided()
    values = Snapshot.objects.values().last()
    Snapshot.objects.bulk_create(
        Snapshot(**values | {"id": None, "taken_at": at(27 + n / 20)}) for n in range(300)
    )
    days = charts(results_of(manager, experiment))[1]["x"]
    assert len(days) <= trends.MOST_POINTS + 1
    assert (days[0], days[-1]) == pytest.approx((26 / 24, 50 / 24))


def test_update_now_runs_in_the_background_and_the_page_reloads_when_it_ends(manager):
    experiment = make_running()
    response = manager.post(url("experiment_action", experiment.pk, "update"), follow=True)
    assert "Updating…" in words(response)
    assert not Snapshot.objects.exists()
    poll = url("experiment_updating", experiment.pk)
    assert "HX-Refresh" not in manager.get(poll)
    Run.objects.update(state="done")
    assert manager.get(poll)["HX-Refresh"] == "true"


def test_the_timeline_explains_each_update_and_opens_its_results(manager):
    experiment, other = scenes.rich(), make_running("other")
    first, second = experiment.snapshots.all()
    text = words(manager.get(url("experiment_timeline", experiment.pk)))
    order = [second.reason, "Retired Arm 2", first.reason, "Started the experiment"]
    assert sorted(order, key=text.index) == order
    earlier = words(manager.get(url("experiment_results", experiment.pk, first.pk)))
    assert "as they stood on 3 Mar 2026, 14:00" in earlier
    assert "Update now" not in earlier
    assert manager.get(url("experiment_results", other.pk, first.pk)).status_code == 404


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (display.number(0.05123), "0.0512"),
        (display.number(0.2), "0.2"),
        (display.number(-1234567.8), "−1,234,568"),
        (display.number(None), "–"),
        (display.percent(-0.00001, signed=True), "0.0%"),
        (display.chance(0.9999), ">99%"),
        (display.share(0.998), "99.8%"),
        (display.days(0.2), "1 day"),
    ],
)
def test_figures_read_as_people_write_them(shown, expected):
    assert shown == expected


def test_an_interval_that_clears_zero_does_not_read_as_zero():
    arm = ArmComparison(key="a", name="A", relative_lift_interval=(0.0003, 0.1))
    assert display.lift_interval(arm) == "+0.03% to +10.00%"


def test_no_two_of_a_hundred_arms_share_a_colour():
    assert len({display.arm_colour(index) for index in range(100)}) == 100


@given(st.lists(st.tuples(*[st.floats(-1e9, 1e9, allow_subnormal=False)] * 3), min_size=1))
def test_every_bar_lies_on_its_axis_and_on_the_right_side_of_zero(triples):
    arms = [
        ArmComparison(key="a", name="A", lift=lift, lift_interval=(low, high))
        for low, lift, high in map(sorted, triples)
    ]
    axis = Axis.fitting(arms, None)
    for arm in arms:
        low, point, high = map(float, re.findall(r"([-\d.]+)%", axis.bar(arm)))
        assert 0 <= low <= point <= high <= 100
        assert (point - axis.zero) * arm.lift >= 0
