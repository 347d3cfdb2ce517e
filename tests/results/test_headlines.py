from dataclasses import replace

import pytest

from experiments.design import lifecycle
from experiments.design.transitions import is_offered
from experiments.results.headlines import experiment_state, headline_for, listed_state
from experiments.results.latest import current_results
from tests.admin import scenes
from tests.factories import ACTOR
from tests.metrics.rows import at

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("scene", [scenes.decided, scenes.skewed])
@pytest.mark.parametrize("steps", ["", "pause", "close", "close pause", "roll_back"])
def test_a_list_says_what_the_page_does_and_the_next_step_can_be_taken(scene, steps):
    experiment = scene()
    for step in steps.split():
        lifecycle.STEPS[step](experiment.pk, ACTOR, at(100))
    experiment.refresh_from_db()
    page = headline_for(experiment_state(experiment, current_results(experiment)))
    listed = headline_for(listed_state(experiment))
    assert replace(listed, next_step=page.next_step) == page
    assert listed.next_step.text == page.next_step.text
    assert not page.next_step.action or is_offered(experiment, page.next_step.action)
