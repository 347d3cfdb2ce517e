"""What the results page says around its headline fits the experiment's state."""

from experiments.design import lifecycle
from tests.admin import scenes
from tests.admin.people import charts, url, words
from tests.factories import ACTOR, make_running
from tests.metrics.rows import at, fill, named, update


def results_of(client, experiment):
    return client.get(url("experiment_results", experiment.pk))


def test_the_traffic_chart_gives_the_control_a_pause_and_closed_enrolment(viewer):
    experiment = scenes.decided(method="fixed")
    lifecycle.pause(experiment.pk, ACTOR, at(60))
    lifecycle.resume(experiment.pk, ACTOR, at(72))
    lifecycle.close_enrolment(experiment.pk, ACTOR, at(96))
    chart = charts(results_of(viewer, experiment))[0]
    assert chart["x"][:4] == [0, 2.5, 3, 4]
    assert [one["data"] for one in chart["series"]] == [[0.5, 1, 0.5, 1, 1], [0.5, 0, 0.5, 0, 0]]


def test_the_last_arm_left_is_not_called_the_best(viewer):
    text = words(results_of(viewer, scenes.harmed(ask_first=True)))
    assert "The only arm left control" in text
    assert ">99%" not in text
    assert text.index("It harms the guardrail Refunds") < text.index("Units")


def test_an_inconclusive_ending_gives_no_advice(viewer):
    experiment = make_running(max_days=8, practical_difference=0.001)
    fill(experiment, [21, 20])
    update(experiment, 24 * 9)
    sentence = results_of(viewer, experiment).context["headline"].sentence
    assert sentence == "Everyone now gets control. No clear result in 8 days."


def test_a_pools_units_are_explained(viewer):
    experiment = make_running(members=named("store", 4))
    fill(experiment, [1, 1], units=2)
    update(experiment, 30)
    assert "4 members, counted again at each split" in words(results_of(viewer, experiment))
