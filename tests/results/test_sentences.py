"""Sentences that the history and the timeline keep."""

import pytest

from experiments.design.lifecycle import describe_shipping
from experiments.models import Arm, Guardrail, Metric
from experiments.results.updates import _describe_rise, _tolerance
from tests.factories import make_draft


def test_a_move_too_small_to_show_is_not_told_as_one():
    told = [_describe_rise(Arm(name="Green"), 0.648, new) for new in (0.6482, 0.65)]
    assert told == [
        "The weights barely move: Green stays at 64.8% of traffic",
        "Green goes from 64.8% to 65.0% of traffic",
    ]


@pytest.mark.parametrize(("tolerance", "told"), [(0.01, "1 pt"), (0.015, "1.5 pts")])
def test_one_point_is_singular(tolerance, told):
    assert _tolerance(Guardrail(metric=Metric(kind="conversion"), tolerance=tolerance)) == told


@pytest.mark.parametrize(("name", "told"), [("Control", ""), ("Blue", " (Blue)")])
def test_the_control_is_named_once(db, name, told):
    experiment = make_draft(arms=({"key": "old", "name": name}, "new"))
    sentence = describe_shipping(experiment.arms.first())
    assert sentence == f"Went back to the control{told} for everyone."
