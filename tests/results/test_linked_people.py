"""People who were enrolled under several ids before those were linked."""

import pytest

from experiments.models import LinkedId
from experiments.reports.content import for_outsiders
from tests.factories import make_running
from tests.metrics.rows import enrol, figures, named, observe, update

pytestmark = pytest.mark.django_db


def two_devices(experiment, signed_in):
    """100 people for each pair of a web and an app arm, of whom the given numbers sign in."""
    for (web_arm, app_arm), count in signed_in.items():
        web = enrol(experiment, named(f"web{web_arm}{app_arm}", 100), web_arm, hours=1)
        app = enrol(experiment, named(f"app{web_arm}{app_arm}", 100), app_arm, hours=1.5)
        observe(app[::10])
        LinkedId.objects.bulk_create(
            LinkedId(unit=unit, person=pair[0])
            for pair in zip(web[:count], app, strict=False)
            for unit in pair
        )


def test_people_on_two_devices_count_once_and_block_no_verdict():
    experiment = make_running()
    two_devices(experiment, {(0, 0): 100, (0, 1): 100, (1, 0): 100, (1, 1): 100})
    snapshot = update(experiment, 30)
    (problem,) = snapshot.results.health
    assert figures(snapshot) == [(200, 20), (200, 20)]
    assert (problem.check, problem.serious) == ("two_arms", False)
    assert "200 of 400 people" in problem.text
    assert "SDK" not in problem.text


@pytest.mark.parametrize(
    "signed_in",
    [
        {(0, 0): 10, (0, 1): 10, (1, 0): 60, (1, 1): 60},
        {(0, 0): 10, (0, 1): 60, (1, 0): 10, (1, 1): 60},
    ],
    ids=["on the first device", "on the second"],
)
def test_an_arm_that_changes_who_signs_in_holds_the_verdict(signed_in):
    experiment = make_running()
    two_devices(experiment, signed_in)
    problems = {one.check: one for one in update(experiment, 30).results.health}
    assert problems["uneven_sign_in"].serious
    assert "20 where about 70 are expected" in problems["uneven_sign_in"].text


def test_an_id_that_a_crowd_shares_is_named():
    experiment = make_running()
    crowd = enrol(experiment, named("a", 60), 0) + enrol(experiment, named("b", 60), 1)
    LinkedId.objects.bulk_create(LinkedId(unit=unit, person="a-0") for unit in crowd)
    problem = update(experiment, 30).results.health[0]
    assert (problem.check, problem.serious) == ("shared_id", True)
    assert "120 enrolled ids are linked to “a-0”" in problem.text
    assert "a-0" not in str(for_outsiders(experiment.snapshot.results))
