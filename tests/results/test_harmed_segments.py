"""A winner that harms a segment is left to a person."""

from dataclasses import replace

import pytest

from experiments.models.reports import Message
from experiments.stats.decision.segment_harm import is_harmed
from experiments.stats.results import ArmComparison
from tests.admin.people import url
from tests.factories import make_metric, make_running
from tests.metrics.rows import at, enrol, named, observe, update
from tests.reports.helpers import WON, work

pytestmark = pytest.mark.django_db


def send(experiment, device, conversions, units=500, batch=0):
    for arm, converted in enumerate(conversions):
        ids = named(f"{device}{arm}-{batch}", units)
        # Some come early, so that the sample from which segments are chosen meets both devices.
        enrol(experiment, ids[-50:], arm, 0.5, attributes={"device": device})
        enrol(experiment, ids[:-50], arm, attributes={"device": device})
        observe(ids[:converted])


def make_split(desktop=(100, 55), phone=(100, 300), **values):
    experiment = make_running(practical_difference=0.03, **values)
    send(experiment, "desktop", desktop)
    send(experiment, "phone", phone)
    return experiment


@pytest.mark.parametrize("segment_by", [["device"], []])
def test_the_verdict_names_the_harm_and_waits(segment_by):
    experiment = make_split(segment_by=segment_by)
    snapshot = update(experiment, WON)
    assert (experiment.status, snapshot.needs_decision) == ("running", True)
    assert snapshot.verdict_text.startswith("Your decision: green beats the control by")
    assert "does harm where device is “desktop”: −4" in snapshot.verdict_text
    assert [one.harmed for one in snapshot.results.segments] == [("green",), ()]
    assert experiment.period.weights == pytest.approx([0.2, 0.8])


def test_more_is_the_harm_where_lower_is_better():
    make_metric(higher_is_better=False)
    experiment = make_split((55, 100), (300, 100))
    assert "“desktop”: +" in update(experiment, WON).verdict_text


def test_a_segment_that_is_behind_by_chance_does_not_hold_it():
    experiment = make_split((100, 88))
    update(experiment, WON)
    assert experiment.chosen_arm.key == "green"


def test_it_waits_until_the_harm_is_gone_and_not_merely_less_sure():
    experiment = make_split()
    update(experiment, WON)
    send(experiment, "desktop", (100, 125), batch=1)
    results = update(experiment, WON + 24).results
    assert results.segments[0].arms[1].lift_interval[1] > 0
    assert (results.harms_segment, experiment.status) == (True, "running")
    send(experiment, "desktop", (100, 140), batch=2)
    update(experiment, WON + 48)
    assert experiment.chosen_arm.key == "green"


def test_the_page_names_the_segment_and_an_alert_only_its_attribute(manager):
    experiment = make_split()
    update(experiment, WON)
    page = manager.get(url("experiment_results", experiment.pk)).text
    assert [word for word in ("Harms a segment", "“desktop”", "Harmed") if word not in page] == []
    work(at(WON))
    alert = Message.objects.get().content
    assert "does harm in one segment by device" in alert["summary"]
    assert "desktop" not in str(alert)


def test_a_dip_that_all_units_shared_is_no_harm_to_a_segment():
    control = ArmComparison(key="control", name="", units=1000)
    dip = replace(control, lift=-0.01, lift_interval=(-0.015, -0.005))
    gain = replace(dip, lift=0.004)
    assert is_harmed([control, dip], 1, gain)
    assert not is_harmed([control, dip], 1, dip)
    assert not is_harmed([replace(control, units=5), dip], 1, gain)
