import pytest

from experiments.results.before_launch.launch_checks import check_launch
from tests.events.sending import order, send
from tests.factories import make_running
from tests.metrics.rows import at, enrol, figures, named, update

pytestmark = pytest.mark.django_db


def test_an_observation_that_names_an_experiment_counts_there_alone(api):
    first, second = make_running("first"), make_running("second")
    readers = named("reader", 50)
    for experiment in (first, second):
        enrol(experiment, readers, 0)
    send(api, *(order(1, unit=unit, id=unit, experiment="first") for unit in readers[:7]))
    assert "names another experiment" in check_launch(second, at(3)).silence.text
    send(api, order(1, unit=readers[7]), order(1, unit=readers[8], id=2, experiment="second"))
    assert [figures(update(one, 48))[0] for one in (first, second)] == [(50, 8), (50, 2)]
    send(api, order(1, unit=readers[0], id=readers[0], experiment="second", replace=True))
    assert [figures(update(one, 49))[0] for one in (first, second)] == [(50, 7), (50, 3)]


def test_an_unknown_experiment_is_named_in_the_rejection(api):
    (rejection,) = send(api, order(1, experiment="chekout"))["rejected"]
    assert rejection["error"] == "No experiment has the key 'chekout'."
