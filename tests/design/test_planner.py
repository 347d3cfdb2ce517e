"""The planner answers for the experiment's own plan, and saves what it shows."""

import pytest
from django.urls import reverse

from experiments.models import Experiment
from tests.design.filling import Form, text_of
from tests.factories import make_draft, make_metric, make_running

NINETY_TEN = [{"key": "control", "share": 9}, {"key": "green", "share": 1}]


def url(name, experiment):
    return reverse(f"admin:experiment_{name}", args=[experiment.pk])


def shown(client, experiment):
    page = client.get(url("plan", experiment))
    form = Form(client, url("adopt", experiment), page)
    form.feed(page.text)  # a fragment, with no <main> around it
    return form


@pytest.mark.parametrize(
    ("plan", "answer"),
    [
        # Each arm needs 5,874 units, which a tenth of 400 a day brings in 147 days.
        ({}, "You have enough traffic"),
        ({"method": "fixed", "arms": NINETY_TEN}, "takes about 147 days"),
        ({"control_share": 0.9}, "takes about 147 days"),
        ({"method": "epsilon_greedy"}, "takes about 294 days"),
        ({"method": "fixed", "parameters": {"power": 0.99}}, "Too little traffic"),
        ({"method": "fixed", "required_units": 500}, "stops at 500 units an arm"),
        ({"method": "fixed", "required_units": 20_000}, "takes about 100 days"),
    ],
)
def test_enough_traffic_is_judged_for_the_plans_own_split_and_size(viewer, plan, answer):
    experiment = make_draft(baseline=0.05, daily_units=400, **plan)

    assert answer in text_of(viewer.get(url("plan", experiment)))


def test_using_a_method_keeps_the_figures_beside_it_and_a_relative_change(manager):
    make_metric(kind="sum")
    experiment = make_draft(baseline=20, practical_difference=2)

    shown(manager, experiment).save(baseline="30", sd="150", daily_units="900", method="prove")

    kept = Experiment.objects.get()
    assert (kept.baseline, kept.spread, kept.daily_units, kept.method) == (30, 150, 900, "prove")
    assert kept.practical_difference == 3
    again = shown(manager, experiment).values
    assert [again[name] for name in ("sd", "change", "change_unit")] == [
        ["150"],
        ["10"],
        ["relative"],
    ]


def test_a_wrong_figure_saves_neither_it_nor_the_method(manager):
    experiment = make_draft(baseline=0.05, daily_units=400)

    shown(manager, experiment).save(baseline="500", method="prove")

    assert Experiment.objects.values_list("baseline", "method").get() == (0.05, "earn")


def test_a_started_test_keeps_new_figures_but_not_a_new_smallest_change(manager):
    experiment = make_running(baseline=0.05, daily_units=400)

    shown(manager, experiment).save(baseline="4", change="50")

    assert Experiment.objects.values_list("baseline", "practical_difference").get() == (0.04, 0.01)
