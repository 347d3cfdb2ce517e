"""Units that got the control during a pause are shown, but not compared."""

import pytest

from experiments.design import lifecycle
from experiments.metrics import tallies
from experiments.metrics.tallies import refresh
from experiments.transfer.exports import export
from tests.factories import ACTOR, make_metric, make_running
from tests.metrics.rows import at, cells_at, enrol, figures, fill, named, observe, update, us

pytestmark = pytest.mark.django_db


def pause(experiment, start, end=None):
    lifecycle.pause(experiment.pk, ACTOR, at(start))
    if end:
        lifecycle.resume(experiment.pk, ACTOR, at(end))


def windows(experiment, hours):
    update(experiment, hours)
    lines = b"".join(export(experiment, "outcomes", at(hours)).chunks).decode().splitlines()
    return {line.split(",")[0]: line.split(",")[4] for line in lines[1:]}


def test_a_pause_does_not_shrink_the_lift():
    experiment = make_running(ask_first=True)
    fill(experiment, [40, 80], hours=1)
    fill(experiment, [40, 40], hours=29)
    pause(experiment, 30, 60)
    snapshot = update(experiment, 100)
    assert figures(snapshot) == [(400, 80), (400, 120)]
    assert snapshot.results.arms[1].difference == pytest.approx(0.2)
    assert snapshot.results.metric.cut_short_units == 400


def test_open_windows_that_met_a_pause_do_not_steer():
    experiment = make_running()
    fill(experiment, [40, 40], hours=1)
    pause(experiment, 3, 6)
    fill(experiment, [5, 9], units=20, hours=7)
    assert cells_at(experiment, at(10))[1].count.tolist() == [[20, 20]]


@pytest.mark.parametrize(
    ("metric", "pauses", "kept", "left_out"),
    [
        ({}, [(100, 110)], [76, 110], [76.1, 99, 105]),
        ({}, [(100, None)], [76], [76.1, 99]),
        ({"window_hours": 720}, [(100, 101)], [1, 51, 101], [51.1, 100]),
        ({"window_hours": 720}, [(90, 91), (100, 101)], [1], [1.1]),
        ({"delay_hours": 168}, [(200, 200.1)], [1, 20, 100, 190], [28, 32, 199]),
    ],
)
def test_a_unit_is_left_out_unless_the_pause_is_negligible_for_it(metric, pauses, kept, left_out):
    make_metric(**metric)
    experiment = make_running(ask_first=True)
    for hours in kept + left_out:
        enrol(experiment, [str(hours)], 1, hours)
    for start, end in pauses:
        pause(experiment, start, end)
    assert windows(experiment, 1000) == (
        dict.fromkeys(map(str, kept), "closed") | dict.fromkeys(map(str, left_out), "cut_short")
    )


def test_a_pool_members_exposure_is_left_out_only_if_it_lasted_into_the_pause():
    experiment = make_running(members=["a", "b"])
    enrol(experiment, ["a"], 0, 1, round=1)
    enrol(experiment, ["a"], 1, 5, round=2)
    pause(experiment, 10, 20)
    assert cells_at(experiment, at(48))[0].count.tolist() == [[1, 0]]


def test_a_kept_tally_equals_a_recount_through_pauses(monkeypatch):
    experiment = make_running()
    enrol(experiment, named("idle", 100), 0, -30)
    advanced, advance = [], refresh.advance
    monkeypatch.setattr(refresh, "advance", lambda *given: advanced.append(1) or advance(*given))
    for hours in range(4, 120, 4):
        if hours in (32, 72):
            lifecycle.pause(experiment.pk, ACTOR, at(hours - 1))
        if hours in (52, 72):
            lifecycle.resume(experiment.pk, ACTOR, at(hours - 0.9))
        observe(enrol(experiment, [f"u{hours}"], hours // 4 % 2, hours - 2), hours - 1)
        observe([f"u{hours - 32}"], hours - 30)  # late, for a window that has closed
        spec = tallies.specify_tally(
            experiment, experiment.metric, [], [], pauses_until_us=us(hours)
        )
        marks = tallies.read_marks(at(hours))
        kept, recount = tallies.tally(spec, marks), refresh.tally_afresh(spec, marks)
        assert kept.keys.tolist() == recount.keys.tolist()
        assert kept.about(0.0).tolist() == recount.about(0.0).tolist()
    assert len(advanced) > 20
