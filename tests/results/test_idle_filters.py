import pytest

from experiments.results.before_launch.launch_checks import check_launch
from tests.factories import make_draft, make_metric, make_running
from tests.metrics.rows import at, enrol, named, observe, update

pytestmark = pytest.mark.django_db
SENT = {"Plan": "Pro", "seats": 3}


def filtered(key, *filters):
    names = ("attribute", "operator", "value")
    return make_metric(
        key, event="purchase", filters=[dict(zip(names, one, strict=True)) for one in filters]
    )


def problem_of(experiment):
    found = update(experiment, 30).results.health
    return next((problem for problem in found if problem.check == "idle_filter"), None)


@pytest.mark.parametrize(
    ("filters", "words", "serious"),
    [
        ([("plan", "equals", "Pro")], "has no “plan”. Did you mean “Plan”?", True),
        ([("value", "gte", 1)], "has no “value”. Its properties include “Plan”, “seats”.", True),
        ([("seats", "gt", 1), ("Plan", "equals", "pro")], "condition “Plan is …”", False),
        ([("seats", "gt", 1), ("seats", "is_not_set", None)], "“seats has no value", False),
    ],
)
def test_a_filter_that_never_matches_is_named(filters, words, serious):
    experiment = make_running(metric=filtered("paid", *filters).key)
    observe(enrol(experiment, named("a", 30), 0), properties=SENT)
    enrol(experiment, named("b", 30), 1)
    assert words in check_launch(experiment, at(3)).silence.text
    problem = problem_of(experiment)
    assert words in problem.text
    assert problem.serious is serious


def test_one_match_however_old_clears_it():
    experiment = make_running(metric=filtered("paid", ("Plan", "equals", "team")).key)
    observe(["stranger"], -900, properties={"Plan": "team"})
    observe(enrol(experiment, named("a", 300), 0), properties=SENT)
    assert problem_of(experiment) is None


@pytest.mark.parametrize("role", ["guardrails", "secondary_metrics"])
def test_only_a_metric_that_decides_holds_the_verdict(role):
    key = filtered("other", ("colour", "equals", "red")).key
    listed = {"metric": key, "tolerance": 0.01} if role == "guardrails" else key
    experiment = make_running(**{role: [listed]})
    observe(enrol(experiment, named("a", 30), 0), properties=SENT)
    assert problem_of(experiment).serious is (role == "guardrails")


def test_a_draft_is_warned_once_the_event_has_come():
    draft = make_draft(metric=filtered("paid", ("plan", "equals", "Pro")).key)
    assert check_launch(draft, at(3)).silence is None
    observe(["ann"], properties=SENT)
    assert check_launch(draft, at(3)).silence.title == "A filter lets nothing through"
