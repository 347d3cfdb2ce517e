"""Broken values in a live experiment: the hold, the evidence, and people's rulings."""

import msgspec
import numpy as np
import pytest
from django.urls import reverse

from experiments.events.erasure import erase
from experiments.models import Activity, Dismissal, Experiment, Ruling, Snapshot
from experiments.reports.content import for_outsiders
from experiments.results import health
from experiments.results.rulings import rule_on_values
from experiments.transfer import bundles
from tests.factories import ACTOR, make_metric, make_running
from tests.metrics.rows import at, enrol, fill, named, observe, update

pytestmark = pytest.mark.django_db
ONE = "/api/v1/experiments/checkout"
LATE = 15 * 24
TIMESTAMP = 1_767_225_600_000


def sell(experiment, count=0, damage=None, lift=-0.3, orders=600, hours=1, sigma=0.5):
    """Green's first `count` orders are damaged. Its units are named like h1a1-0."""
    values = np.random.default_rng(hours).lognormal(3.4, sigma, (2, orders)) * [[1], [1 + lift]]
    if count:
        values[1, :count] = damage(values[1, :count])
    for arm in range(2):
        units = enrol(experiment, named(f"h{hours}a{arm}", orders), arm, hours)
        observe(units, hours + 1, "revenue", values[arm].tolist())


def timestamps(values):
    return TIMESTAMP + np.arange(len(values))


def cents(values):
    return 100 * values


@pytest.fixture
def shop():
    make_metric("revenue", kind="sum")
    return make_running(metric="revenue", practical_difference=3)


@pytest.fixture
def held(shop):
    sell(shop, 6, timestamps)
    update(shop, LATE)
    return shop


@pytest.mark.parametrize(
    ("count", "damage"), [(6, timestamps), (100, cents), (6, lambda y: -1e9 * y)]
)
def test_broken_values_hold_the_test_until_they_are_left_out(shop, count, damage):
    sell(shop, count, damage)
    snapshot = update(shop, LATE)
    (problem,) = snapshot.results.health
    assert (snapshot.verdict, shop.period.weights) == ("collecting", [0.5, 0.5])
    assert (problem.holds, problem.values[0].units) == (True, (0, count))
    assert snapshot.chance_best[1] < 0.05

    rule_on_values(shop.pk, "revenue", "wrong", None, "A bug.", ACTOR, at(LATE))
    sell(shop, count, damage, hours=LATE - 30)
    results = update(shop, LATE + 1).results
    assert (results.verdict.kind, results.health) == ("keep_control", ())
    assert results.metric.left_out_units == pytest.approx(2 * count, rel=0.01)
    assert results.arms[1].mean / results.arms[0].mean == pytest.approx(0.7, abs=0.04)


@pytest.mark.parametrize(
    ("count", "damage", "sigma"),
    [
        (6, timestamps, 0.5),
        (6, timestamps, 1),
        (100, cents, 0.5),
        (100, cents, 1),
        (100, cents, 2),
    ],
)
def test_the_worse_arm_neither_leads_nor_ships_before_or_after_a_ruling(shop, count, damage, sigma):
    sell(shop, count, damage, orders=2_000, sigma=sigma)
    snapshot = update(shop, LATE)
    assert (snapshot.unhealthy, snapshot.verdict) == (True, "collecting")
    assert shop.period.weights == [0.5, 0.5]
    assert snapshot.results.arms[1].difference < 0

    rule_on_values(shop.pk, "revenue", "wrong", None, "A bug.", ACTOR, at(LATE))
    snapshot = update(shop, LATE + 1)
    assert not snapshot.unhealthy
    assert snapshot.results.verdict.arm != "green"
    assert snapshot.results.arms[1].difference < 0


def test_a_confirmed_yearly_plan_counts_in_full_and_wins(shop):
    sell(shop, 30, lambda y: 990 + 0 * y, lift=0)
    assert update(shop, LATE).unhealthy
    rule_on_values(shop.pk, "revenue", "real", None, "The yearly plan.", ACTOR, at(LATE))
    results = update(shop, LATE + 1).results
    assert (results.verdict.arm, results.metric.capped_units) == ("green", 0)
    assert results.arms[1].difference == pytest.approx(results.arms[1].mean - results.arms[0].mean)


def test_a_dismissal_lifts_the_hold_but_does_not_let_the_values_in(held):
    health.dismiss(held, "broken_values", "Seen.", ACTOR, at(LATE))
    assert update(held, LATE + 1).verdict == "keep_control"


def test_bots_in_a_guardrail_retire_no_arm():
    make_metric("errors", kind="count", higher_is_better=False)
    experiment = make_running(guardrails=[{"metric": "errors", "tolerance": 0.3}])
    control, green = fill(experiment, [20, 20])
    observe(control[:100] + green[:100] + green[150:180] * 60, event="errors")
    snapshot = update(experiment, LATE)
    assert snapshot.unhealthy
    assert snapshot.results.guardrails[0].harmed == ()
    rule_on_values(experiment.pk, "errors", "bots", None, "A crawler.", ACTOR, at(LATE))
    snapshot = update(experiment, LATE + 1)
    assert not snapshot.unhealthy
    assert [(arm.units, arm.retired) for arm in snapshot.results.guardrails[0].arms] == [
        (200, False),
        (170, False),
    ]


def order_value(**values):
    make_metric("orders", kind="count", event="revenue", **values)
    make_metric("revenue", kind="sum", **values)
    return make_metric("value", kind="ratio", event="", numerator="revenue", denominator="orders")


def test_one_ruling_covers_a_metric_and_the_ratio_made_from_it():
    order_value()
    experiment = make_running(metric="value", secondary_metrics=["revenue"], practical_difference=3)
    sell(experiment, 6, timestamps)
    (problem,) = update(experiment, LATE).results.health
    assert [(one.metric, one.serious) for one in problem.values] == [("revenue", True)]
    rule_on_values(experiment.pk, "revenue", "wrong", None, "A bug.", ACTOR, at(LATE))
    results = update(experiment, LATE + 1).results
    assert (results.verdict.kind, results.health) == ("keep_control", ())


@pytest.mark.parametrize("repeats", [9, 50])
def test_frequent_buyers_do_not_change_the_value_of_equal_orders(repeats):
    order_value()
    experiment = make_running(metric="value", practical_difference=0.01)
    for arm in range(2):
        units = enrol(experiment, named(f"a{arm}", 2_000), arm)
        observe(units + units[: 4 * arm] * (repeats - 1), event="revenue", values=20)
    results = update(experiment, LATE).results
    assert results.metric.capped_units == 4
    assert results.arms[1].difference in (None, pytest.approx(0, abs=1e-9))
    assert results.verdict.kind != "winner"


def test_a_ratio_of_uncapped_parts_is_uncapped_unless_it_says_otherwise():
    assert not order_value(cap_outliers=False).cap_outliers
    parts = {"kind": "ratio", "event": "", "numerator": "revenue", "denominator": "orders"}
    make_metric("capped", cap_outliers=True, **parts)
    experiment = make_running(metric="value", secondary_metrics=["capped"])
    sell(experiment, 1, lambda y: 10 * y)
    results = update(experiment, LATE).results
    assert results.metric.cap is None
    assert results.secondary[0].metric.cap is not None


def test_a_secondary_metric_is_reported_and_holds_nothing():
    make_metric("revenue", kind="sum")
    experiment = make_running(secondary_metrics=["revenue"], baseline=0.001)
    sell(experiment, 6, timestamps)
    problems = {one.check: one.serious for one in update(experiment, 30).results.health}
    assert problems == {"broken_values": False}


def test_ids_are_shown_to_insiders_alone_and_erasure_reaches_them(held):
    results = held.snapshot.results
    assert "1,767,225,600,005 from “h1a1-5”" in results.health[0].text
    assert b"h1a1" not in msgspec.json.encode(for_outsiders(results))
    erase("h1a1-5", ACTOR, at(LATE))
    update(held, LATE + 1)
    assert "h1a1-5" not in str(list(Snapshot.objects.values_list("results_json")))


@pytest.mark.parametrize("unit", ["h1a1-5", "u-8"])
def test_erasure_reaches_ids_typed_into_notes(held, unit):
    enrol(held, ["u-8"], 1)
    note = f"Asked {unit}, and {unit}1."
    health.dismiss(held, "broken_values", note, ACTOR, at(LATE))
    rule_on_values(held.pk, "revenue", "wrong", None, note, ACTOR, at(LATE))
    erase(unit, ACTOR, at(LATE))
    left = f"Asked [erased], and {unit}1."
    assert (Ruling.objects.get().note, Dismissal.objects.get().note) == (left, left)
    history = str(list(Activity.objects.values_list("text", "changes")))
    assert (history.count(left), history.count(note)) == (2, 0)


def test_the_api_lists_the_units_rules_and_undoes(held, api):
    units = api.get(f"{ONE}/suspects").json()["units"]
    assert len(units) == 6
    assert units[0] == {
        "metric": "revenue",
        "unit": "h1a1-5",
        "arm": "green",
        "value": TIMESTAMP + 5,
    }

    body = {"metric": "revenue", "decision": "wrong", "note": "A bug."}
    for bad in ({"metric": "other"}, {"decision": "fine"}, {"limit": 0}, {"note": " "}):
        assert api.post(f"{ONE}/rulings", body | bad).status_code == 400
    ruling = api.post(f"{ONE}/rulings", body | {"limit": 5_000}).json()
    assert ruling["limit"] == 8_192
    assert api.get(f"{ONE}/rulings").json()["results"] == [ruling]

    assert api.delete(f"{ONE}/rulings/{ruling['id']}").status_code == 204
    assert update(held, LATE + 1).unhealthy
    assert {"values_ruled", "ruling_undone"} <= set(held.activities.values_list("kind", flat=True))


def test_the_page_shows_the_units_and_lets_a_manager_rule_and_undo(held, manager, viewer):
    url = reverse("admin:experiment_values", args=[held.pk])
    assert url in manager.get(reverse("admin:experiment_results", args=[held.pk])).text
    for page in (url, reverse("admin:experiment_results", args=[held.pk])):
        assert "h1a1-" in manager.get(page).text
        assert "h1a1-" not in viewer.get(page).text
    body = {"metric": "revenue", "decision": "wrong", "note": "A bug."}
    assert viewer.post(url, body).status_code == 403

    again = manager.post(url, body | {"seen": "other values"})
    assert "Look again" in again.text
    manager.post(url, body | {"seen": again.context["form"]["seen"].value()})
    ruling = Ruling.objects.get()
    assert (ruling.actor, ruling.limit) == ("pam", held.snapshot.results.health[0].values[0].above)
    assert "A bug." in manager.get(url).text
    manager.post(reverse("admin:experiment_undo_ruling", args=[held.pk, ruling.pk]))
    assert not Ruling.objects.exists()


def test_a_bundle_carries_the_rulings(held):
    rule_on_values(held.pk, "revenue", "wrong", None, "A bug.", ACTOR, at(LATE))
    fields = ("metric", "decision", "limit", "note", "actor", "made_at")
    before = list(Ruling.objects.values(*fields))
    manifest = msgspec.json.decode(bundles.write_manifest(held), type=bundles.Manifest)
    Experiment.objects.filter(pk=held.pk).update(key="earlier")
    copy = bundles.begin_bundle(manifest, ACTOR, at(LATE))
    bundles.finish_bundle(copy.pk, manifest)
    assert list(copy.rulings.values(*fields)) == before
