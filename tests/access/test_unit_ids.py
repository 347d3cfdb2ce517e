"""A viewer is shown no unit's id, though settings hold some."""

import re

import pytest
from django.core import signing

from experiments.design import editing
from tests.admin.people import url
from tests.factories import ACTOR, LAUNCH, make_draft


@pytest.mark.parametrize(
    "page", ["experiment_edit", "experiment_launch", "experiments_experiment_history"]
)
def test_testers_and_members_are_for_product_managers(viewer, manager, page):
    experiment = make_draft()
    ids = {
        "testers": [{"unit": "private-tester", "arm": "green"}],
        "members": [f"private-{n}" for n in range(4)],
    }
    editing.edit_experiment(experiment.pk, ids, ACTOR, LAUNCH)
    address = url(page, experiment.pk)
    assert "private-" in manager.get(address).text
    shown = viewer.get(address)
    seals = re.findall('name="seen" value="(.*?)"', shown.text)
    opened = [signing.loads(seal, salt=address) for seal in seals]
    assert shown.status_code == 200
    assert "private-" not in f"{shown.text}{opened}"
