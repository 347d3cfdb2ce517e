import io
import json
import zipfile

import pytest
from django.core.management import call_command
from django.urls import reverse

from experiments.design import lifecycle
from experiments.events import ingest
from experiments.events.expiry import expire
from experiments.models import Assignment, Observation, Period
from experiments.models.fields import to_microseconds
from experiments.reports.cards import card_for
from experiments.reports.digests import current_digest
from experiments.results.analysis import analyse
from experiments.results.updates import update_experiment
from experiments.transfer.bundles import read_manifest
from experiments.transfer.exports import export
from experiments.transfer.reading.errors import FileError
from tests.always_on.carousel import Carousel, hour
from tests.factories import ACTOR, make_metric

pytestmark = pytest.mark.django_db
RATES = {"a": 0.1, "b": 0.3, "c": 0.15, "d": 0.5}


@pytest.fixture
def short_memory(monkeypatch):
    monkeypatch.setattr("experiments.metrics.ledger.MOST_ROWS", 4)


def test_it_follows_the_leader_and_leaves_one_that_collapses(api):
    carousel = Carousel(window_hours=0.9)
    snapshot = carousel.play({"a": 0.15, "b": 0.08, "c": 0.07}, 8, units=1_000)
    assert carousel.weights["a"] > 0.9
    assert snapshot.results.saved == pytest.approx(carousel.true_gain, rel=0.3)
    reply = api.get("/api/v1/experiments/carousel/results").json()
    assert (reply["always_on"]["leader"], reply["headline"]["label"]) == ("a", "Optimising")
    assert "better than an even split" in reply["headline"]["sentence"]
    carousel.play({"a": 0.02, "b": 0.08, "c": 0.07}, 2, units=1_000)
    assert carousel.weights["a"] < 0.1


def test_old_periods_are_let_go_and_the_totals_go_on(short_memory):
    carousel = Carousel()
    carousel.play(RATES, 3)
    carousel.set_arms("b", "c", "d")
    snapshot = carousel.play(RATES, 8)
    results = snapshot.results
    assert (snapshot.units, results.always_on.units, results.health) == (4_400, 4_400, ())
    assert snapshot.responders == Observation.objects.count()
    assert [arm.key for arm in results.arms] == ["b", "c", "d"]
    assert sum(arm.units for arm in results.arms) <= 2_000
    assert max(snapshot.new_weights) == snapshot.new_weights[3]
    kept = analyse(carousel.experiment, hour(12)).primary.observed
    carousel.experiment.tallies.all().delete()
    assert analyse(carousel.experiment, hour(12)).primary.observed == kept


@pytest.mark.parametrize("change", ["retire the leader", "pause", "fall idle"])
def test_what_was_gained_stays_gained_though_windows_were_open(change):
    carousel = Carousel(window_hours=24)
    for number in range(3):
        units = [f"{number}-{n}" for n in range(500)]
        drawn = zip(units, carousel.arms(units), strict=True)
        carousel.send("click", [one for one, arm in drawn if carousel.rng.random() < RATES[arm]])
        before = carousel.play({}, units=0).results.saved
    if change == "pause":
        lifecycle.pause(carousel.pk, ACTOR, hour(3))
    elif change == "retire the leader":
        carousel.set_arms("a", "c")
    after = carousel.play({}, 2, units=0, step=24 * 70 if change == "fall idle" else 1)
    assert before > 50
    assert after.results.saved == pytest.approx(before, rel=0.02)
    assert "enrolled yet" not in after.verdict_text


def test_minutely_updates_fold_thin_rows_while_arms_change():
    carousel = Carousel(cadence="minutely", window_hours=1 / 120)
    carousel.set_arms("b", "c", "d")
    carousel.play(RATES, 40, units=30, step=1 / 60, lightly=True)
    snapshot = carousel.play(RATES, units=30, step=1 / 60)
    assert carousel.experiment.periods.exclude(fold=None).exists()
    assert (snapshot.units, snapshot.results.always_on.leader, snapshot.problems) == (
        1_230,
        "d",
        [],
    )


def test_raw_rows_expire_while_it_runs(settings):
    settings.MANYARM_RETENTION_DAYS = 10
    carousel = Carousel(cadence="nightly")
    carousel.play(RATES, 15, units=100, step=24 * 5)
    expire(10, hour(carousel.hours))
    cutoff = to_microseconds(hour(carousel.hours - 24 * 10))
    assert Assignment.objects.count() == 200
    assert Observation.objects.earliest("occurred_us").occurred_us > cutoff - 7 * 86_400e6
    snapshot = carousel.play(RATES, units=100)
    assert (snapshot.verdict, snapshot.unhealthy) == ("collecting", False)
    assert carousel.experiment.status == "running"


def test_each_group_follows_its_own_leader(client, manager):
    carousel = Carousel(personalise_by=["device"])
    device = {"attributes": lambda unit: {"device": ("phone", "desktop")[unit % 2]}}
    carousel.set_arms("b", "c")

    def best(phones, desktops):
        return lambda unit, arm: 0.4 if arm == (phones, desktops)[unit % 2] else 0.15

    def shares(key):
        arms = [one.arm for one in carousel.ask(range(400), enrol=False, **device)]
        return arms[::2].count(key) / 200, arms[1::2].count(key) / 200

    snapshot = carousel.play(best("b", "c"), 5, units=800, **device)
    assert shares("b") == pytest.approx((1, 0), abs=0.15)
    assert snapshot.verdict_text.startswith("Each group has its own leader now")
    assert snapshot.results.saved > 0
    carousel.set_arms("b", "c", "d")
    carousel.play(best("b", "d"), 4, units=800, **device)
    assert shares("d") == pytest.approx((0, 1), abs=0.2)


def test_pages_reports_and_exports_after_the_first_arm_has_gone(manager, short_memory):
    carousel = Carousel()
    carousel.play(RATES, 2)
    carousel.set_arms("b", "c", "d")
    first = carousel.experiment.snapshot_id
    page = reverse("admin:experiment_results", args=[carousel.pk])
    assert "added or retired after this update" in manager.get(page).text
    carousel.play(RATES, 7)
    text = manager.get(page).text
    assert "d leads now" in text
    assert "Gain over an even split" in text
    assert "Progress to a verdict" not in text
    assert "d leads now" in manager.get(reverse("admin:index")).text
    for name, *arguments in (
        ("timeline",),
        ("launch",),
        ("plan",),
        *(("action", action) for action in ("ship", "retire", "add_arm", "roll_back", "pause")),
    ):
        url = reverse(f"admin:experiment_{name}", args=[carousel.pk, *arguments])
        assert manager.get(url).status_code == 200
    entry = current_digest(carousel.experiment, hour(10)).experiments[0]
    assert "3,600 units" in card_for(entry, "UTC").facts
    assert first != entry.update
    lifecycle.ship(carousel.pk, "d", ACTOR, hour(10))
    update_experiment(carousel.pk, hour(10))
    assert "Everyone now gets d: someone ended" in manager.get(page).text


def test_the_page_says_what_became_of_a_retired_arms_units(manager):
    carousel = Carousel(window_hours=24)
    carousel.play(RATES)
    carousel.set_arms("b", "c")
    carousel.play(RATES)
    text = manager.get(reverse("admin:experiment_results", args=[carousel.pk])).text
    assert "whose window a pause or a retirement cut short" in text
    assert "Too early" not in text


def test_a_bundle_brings_every_draw_and_the_totals(short_memory, tmp_path):
    carousel = Carousel()
    carousel.play(RATES, 2, units=200)
    carousel.set_arms("c", "d")
    carousel.play(RATES, 5, units=200)
    before = analyse(carousel.experiment, hour(7)).results([0.5] * 9, [])
    bundle = b"".join(export(carousel.experiment, "bundle", hour(7)).chunks)
    assert zipfile.ZipFile(io.BytesIO(bundle)).read("assignments.csv").count(b"\n") == 1_401
    (tmp_path / "carousel.zip").write_bytes(bundle)
    call_command("import_file", str(tmp_path / "carousel.zip"))
    assert Assignment.objects.count() == 1_400
    carousel.experiment.delete()
    call_command("import_file", str(tmp_path / "carousel.zip"))
    assert Assignment.objects.count() == 1_400
    copy = Assignment.objects.first().experiment
    after = analyse(copy, hour(7)).results([0.5] * 9, [])
    assert [arm.key for arm in copy.live_arms()] == ["c", "d"]
    assert (after.saved, after.always_on.units) == (before.saved, 1_400)
    assert [(arm.units, arm.total) for arm in after.arms] == [
        (a.units, a.total) for a in before.arms
    ]


def test_a_bundle_comes_back_however_many_periods_and_arms_it_has_had(tmp_path, monkeypatch):
    monkeypatch.setattr("experiments.transfer.bundles.MAX_BODY_BYTES", 6_000)
    carousel = Carousel()
    for batch in range(3):
        carousel.set_arms(*(f"item-{batch}-{number}" for number in range(70)))
        carousel.ask(range(300))
        carousel.hours += 1
    carousel.set_arms("c", "d")
    carousel.play(RATES, units=200)
    weights = [period.weights for period in carousel.experiment.periods.all()]
    bundle = b"".join(export(carousel.experiment, "bundle", hour(5)).chunks)
    manifest = json.loads(zipfile.ZipFile(io.BytesIO(bundle)).read("experiment.json"))
    assert len(manifest["periods"][-1]["weights"]["filled"]) == 2
    (tmp_path / "carousel.zip").write_bytes(bundle)
    carousel.experiment.delete()
    for _ in range(2):
        call_command("import_file", str(tmp_path / "carousel.zip"))
    assert Assignment.objects.count() == 1_100
    assert [period.weights for period in Period.objects.all()] == weights
    (tmp_path / "padded").write_text(json.dumps(manifest | {"more": "x" * 6_000}))
    with pytest.raises(FileError, match="without its arms and periods"):
        read_manifest(tmp_path / "padded")


def test_the_planner_and_the_command_play_it(manager):
    carousel = Carousel(start=False, baseline=0.1, daily_units=2_000)
    text = manager.get(reverse("admin:experiment_simulation", args=[carousel.pk])).text
    assert "Keep optimising, played on this traffic" in text
    table = call_command(
        "simulate", "--method", "always_on", "--days", "10", "--runs", "5", verbosity=0
    )
    assert "always_on" in table


def test_amounts_and_their_quantiles_are_forgotten_with_their_periods(short_memory):
    make_metric("spend", kind="sum", event="order", window_hours=0.25)
    make_metric("typical", kind="quantile", quantile=0.5, event="order", window_hours=0.25)
    carousel = Carousel(arms=("a", "b"), metric="spend", secondary_metrics=["typical"])
    for number in range(8):
        sizes = {"a": 10 + 10 * number, "b": 30 + 30 * number}
        arms = enumerate(carousel.arms(range(200)))
        orders = [{"unit": n, "event": "order", "value": sizes[arm] + n % 5} for n, arm in arms]
        ingest.record_observations(orders[::2], to_microseconds(hour(number)) + 1)
        carousel.hours += 1
        update_experiment(carousel.pk, hour(carousel.hours))
    assert carousel.weights["b"] > 0.8
    kept = analyse(carousel.experiment, hour(9)).secondary[0].observed
    assert 175 < kept[1].mean < 220  # that of the last four hours
    carousel.experiment.tallies.all().delete()
    assert analyse(carousel.experiment, hour(9)).secondary[0].observed == kept


def test_a_collapse_is_met_though_windows_are_still_open():
    carousel = Carousel(window_hours=24)
    for rates, updates in (
        ({"a": 0.15, "b": 0.08, "c": 0.07}, 6),
        ({"a": 0.02, "b": 0.08, "c": 0.07}, 2),
    ):
        before = carousel.weights["a"]
        for _ in range(updates):
            units = [f"{carousel.hours}-{n}" for n in range(1_200)]
            drawn = zip(units, carousel.arms(units), strict=True)
            carousel.send(
                "click", [one for one, arm in drawn if carousel.rng.random() < rates[arm]]
            )
            carousel.hours += 1
            update_experiment(carousel.pk, hour(carousel.hours))
    assert before > 0.9
    assert carousel.weights["a"] < 0.1


def test_a_collapse_between_nights_holds_no_weights_and_leaves_a_sane_gain():
    carousel = Carousel(cadence="nightly", window_hours=23)
    carousel.play({"a": 0.08, "b": 0.22, "c": 0.08}, 6, units=700, step=24)
    snapshot = carousel.play({"a": 0.08, "b": 0.02, "c": 0.08}, units=700, step=24)
    assert (snapshot.problems, snapshot.unhealthy) == (["Observations have fallen suddenly"], False)
    snapshot = carousel.play({"a": 0.08, "b": 0.02, "c": 0.08}, units=700, step=24)
    assert carousel.weights["b"] < 0.15
    assert snapshot.results.saved == pytest.approx(carousel.true_gain, rel=0.4)
