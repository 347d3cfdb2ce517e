import ast
import json
import re
import shlex
from datetime import timedelta
from unittest.mock import Mock

import pytest
from django.core.cache import cache
from django.utils import timezone

from experiments.access import keys
from experiments.admin.design.snippets import snippets
from experiments.design.sizing import planning
from experiments.models import ApiKey, Experiment, Metric
from experiments.models.traffic import SIMULATED_PREFIX
from experiments.serving import links
from experiments.stats import METHODS
from tests.admin.people import url
from tests.design.filling import MARKUP, enrol, observe, text_of
from tests.factories import LAUNCH, make_draft, make_key, make_metric, make_running

LATER = LAUNCH + timedelta(hours=1)


def live(client, experiment):
    return text_of(client.get(url("experiment_live", experiment.pk)))


def test_the_checklist_ticks_itself(manager):
    assert "1 of 6" in live(manager, make_draft("other"))
    experiment = make_running()
    assert "2 of 6" in live(manager, experiment)
    make_key("client")
    assert "3 of 6" in live(manager, experiment)
    enrol(experiment, ["u1"], LAUNCH)
    assert "4 of 6" in live(manager, experiment)
    observe("purchase", ["u1"], LATER)
    assert "6 of 6" in live(manager, experiment)


def test_the_demo_is_not_taken_for_an_application(manager):
    Metric.objects.filter(pk=make_metric("demo-purchase").pk).update(simulated=True)
    observe("demo-purchase", [f"{SIMULATED_PREFIX}1"], LATER)

    creation = manager.get(url("experiments_experiment_add")).context
    assert (creation["events"], creation["form"].initial["metric"]) == ([], "+")
    assert "demo" not in live(manager, make_draft())


def test_polling_sends_nothing_until_something_arrives(manager):
    experiment = make_running()
    state = manager.get(url("experiment_launch", experiment.pk)).context["state"]
    poll = f"{url('experiment_live', experiment.pk)}?shown={state}"

    assert manager.get(poll).status_code == 204
    enrol(experiment, ["u1"], LAUNCH)
    assert "u1" in manager.get(poll).text


@pytest.mark.parametrize(
    ("event", "unit", "at", "explanation"),
    [
        ("Purchased", "u1", LATER, "waits for “purchase”, but “Purchased” is what has arrived"),
        ("login", "u1", LATER, "No “purchase” has ever arrived"),
        ("purchase", "ann@example.com", LATER, "ids like “u1”, but “purchase” comes from ids like"),
        ("purchase", "u1", LAUNCH - timedelta(seconds=1), "call assign before track"),
    ],
)
def test_a_silence_is_explained(manager, event, unit, at, explanation):
    experiment = make_running()
    enrol(experiment, ["u1"], LAUNCH)
    observe(event, [unit], at)

    assert explanation in live(manager, experiment)


def test_a_sum_whose_events_have_no_value_is_explained(manager):
    make_metric(kind="sum")
    experiment = make_running()
    enrol(experiment, ["u1"], LAUNCH)
    observe("purchase", ["u1"], LATER)

    assert "Pass the amount" in live(manager, experiment)


def test_linked_ids_are_no_mismatch(manager):
    experiment = make_running()
    enrol(experiment, ["anonymous"], LAUNCH)
    observe("purchase", ["user"], LATER)
    links.link_all({("anonymous", "user")})

    assert "may not match" not in live(manager, experiment)
    assert "Done: An enrolled unit's event has counted" in live(manager, experiment)


def test_a_key_made_on_the_page_is_in_the_code_once(manager):
    experiment = make_draft()

    code = manager.post(url("experiment_key", experiment.pk)).text

    (secret,) = set(re.findall(r"ma_client_\w+", code))
    assert ApiKey.objects.get(digest=keys.digest(secret)).scope == "client"
    assert secret not in manager.get(url("experiment_launch", experiment.pk)).text


def test_names_stay_literals_in_the_code(db):
    awkward = MARKUP + " $(date) \\"
    make_metric(event=awkward)
    code = snippets(make_draft(arms=(awkward, "b")), "http://127.0.0.1:1", "k")

    constants = [n.value for n in ast.walk(ast.parse(code["Python"])) if type(n) is ast.Constant]
    assert constants.count(awkward) == 2
    body = json.loads(shlex.split(code["HTTP"], comments=True)[-1])
    assert body["observations"][0]["event"] == awkward


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        # 5% against 6% takes 2 x 5,874 units: 2 x 0.05 x 0.95 x ((1.645 + 0.842) / 0.01)^2 an arm.
        ({"daily_units": 1000}, "need 12 days (11,748 units)"),
        ({"daily_units": 100}, "Too little traffic"),
        ({"daily_units": 1000, "traffic": 0.1}, "takes about 118 days"),
        ({"daily_units": 1000, "traffic": 0}, "nobody would enter"),
        ({}, "Give rough figures"),
    ],
)
def test_the_plan_says_whether_there_is_enough_traffic(viewer, values, verdict):
    experiment = make_draft(baseline=0.05, **values)

    assert verdict in text_of(viewer.get(url("experiment_plan", experiment.pk)))


@pytest.mark.parametrize(
    "metric", [{}, {"kind": "sum"}, {"kind": "count", "higher_is_better": False}]
)
def test_the_simulator_compares_every_method_on_the_stated_traffic(viewer, metric):
    make_metric(**metric)
    experiment = make_draft(min_days=2, max_days=6, practical_difference=0.2)
    figures = {"baseline": 5, "sd": 5.5 if metric.get("kind") == "sum" else 2, "lift": 2}

    rows = viewer.get(url("experiment_simulation", experiment.pk), figures | {"daily_units": 3000})

    cost = {row["simulation"].plan.method: row["simulation"].cost for row in rows.context["rows"]}
    assert list(cost) == list(METHODS)
    assert 0 < cost["earn"] <= 6 * 3000 * 0.4 / 2


def test_a_simulation_is_played_once_for_the_same_figures_and_plan(viewer, monkeypatch):
    cache.clear()
    simulate = Mock(wraps=planning.simulate)
    monkeypatch.setattr(planning, "simulate", simulate)
    experiment = make_draft(min_days=1, max_days=2)

    def costs(daily_units):
        figures = {"baseline": 5, "lift": 1, "daily_units": daily_units}
        page = viewer.get(url("experiment_simulation", experiment.pk), figures)
        return [row["simulation"].cost for row in page.context["rows"]]

    assert costs(3000) == costs(3000) != costs(300)
    assert simulate.call_count == 2
    Experiment.objects.update(control_share=0.5)
    costs(3000)
    assert simulate.call_count == 3


def test_figures_that_cannot_be_simulated_say_why(viewer):
    figures = {"baseline": 99.5, "daily_units": 10, "lift": 1}

    response = viewer.get(url("experiment_simulation", make_draft().pk), figures)

    assert "outside 0 to 100%" in response.text


def test_tried_figures_and_a_compared_method_can_be_kept(manager):
    adopt = url("experiment_adopt", make_draft().pk)

    manager.post(adopt, {"baseline": "4", "daily_units": "700", "lift": 1})
    manager.post(adopt, {"method": "prove"})

    kept = Experiment.objects.get()
    assert (kept.baseline, kept.daily_units, kept.method) == (0.04, 700, "prove")


def history(client, **query):
    return client.get(url("experiment_baseline"), query).json()


def test_the_baseline_comes_from_an_earlier_experiments_closed_windows(manager):
    earlier = make_running(traffic=0.5)
    for hour in range(60):
        at, units = LAUNCH + timedelta(hours=hour), [f"{hour}-{n}" for n in range(10)]
        enrol(earlier, units, at)
        observe("signup", units[:1], at + timedelta(hours=1), value=30)
        observe("signup", units[1:2], at + timedelta(hours=25), value=3)
    enrol(earlier, [f"open-{n}" for n in range(100)], timezone.now())

    rate = history(manager, metric="+", event="signup", kind="conversion")
    total = history(manager, metric="+", event="signup", kind="sum", window_hours=48)

    assert (rate["mean"], rate["sd"]) == pytest.approx((0.1, 0.3))
    assert total["mean"] == pytest.approx(3.3)
    assert rate["daily_units"] == pytest.approx(240 / 0.5, rel=0.02)


def test_without_an_experiment_the_baseline_comes_from_those_who_sent_any_event(manager):
    make_metric()
    yesterday = timezone.now() - timedelta(days=1)
    observe("purchase", map(str, range(120)), yesterday)
    assert history(manager, metric="purchase") == {}  # only buyers are known

    observe("visit", map(str, range(600)), yesterday)
    observe("demo-signup", [f"{SIMULATED_PREFIX}{n}" for n in range(200)], yesterday)
    assert history(manager, metric="purchase")["mean"] == pytest.approx(0.2)


def test_the_simulator_plays_an_arm_that_is_worse_but_new_or_good_at_weekends(viewer):
    experiment = make_draft(min_days=1, max_days=2)
    figures = {"baseline": 11, "lift": -1, "daily_units": 200}

    def first_days_cost(**changes):
        page = viewer.get(url("experiment_simulation", experiment.pk), figures | changes)
        assert "trails the others" in page.text
        return page.context["rows"][-1]["simulation"].cost_by_day[0]

    assert first_days_cost() == pytest.approx(100 * 0.01)
    assert first_days_cost(novelty=50) == pytest.approx(100 * 0.04)
    assert first_days_cost(weekend=70, launch_weekday=5) == pytest.approx(100 * 0.04)
    page = viewer.get(url("experiment_simulation", experiment.pk), figures | {"novelty": 1000})
    assert "must stay from 0 to 1" in page.text
