"""A kind of metric is one object, and the rest of the product asks it."""

import re
from pathlib import Path

import pytest

import experiments
from experiments.metrics.kinds import KINDS, Kind
from experiments.models import Metric
from tests.admin.people import url, words
from tests.factories import make_running
from tests.metrics.rows import enrol, figures, observe, update

TWICE = Kind(
    position=9,
    label="The share of units that do it twice",
    before_event="Share with two of",
    aggregate="CASE WHEN COUNT(*) {only} > 1 THEN 1 ELSE 0 END",
    is_rate=True,
    is_capped=False,
)
REORDERS = {"key": "reorders", "name": "Reorders", "kind": "twice", "event": "purchase"}


def test_a_new_kind_is_created_by_api_updated_and_shown(api, manager, monkeypatch):
    monkeypatch.setitem(KINDS, "twice", TWICE)
    assert api.post("/api/v1/metrics", REORDERS).status_code == 201
    experiment = make_running(metric="reorders")
    enrol(experiment, list("abcd"), 0)
    enrol(experiment, list("wxyz"), 1)
    observe(list("aab" + "wwwxxyyz"))
    assert figures(update(experiment, 30)) == [(4, 1), (4, 3)]

    page = words(manager.get(url("experiment_results", experiment.pk)))
    assert "25%" in page
    assert "75%" in page
    assert "Share with two of purchase" in words(manager.get(url("experiments_metric_changelist")))
    for form in ("experiments_metric_add", "experiments_experiment_add"):
        assert TWICE.label in words(manager.get(url(form)))


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ({}, "kind is one of conversion, sum, count, ratio"),
        ({"kind": "sum", "event": ""}, "Name the event"),
        ({"kind": "sum", "numerator": "purchase"}, "Only a ratio has a numerator"),
        ({"kind": "ratio", "numerator": "purchase"}, "as the denominator"),
    ],
)
def test_a_metric_must_suit_its_kind(api, values, problem):
    make_running()
    response = api.post("/api/v1/metrics", REORDERS | values)
    assert response.status_code == 400
    assert problem in response.text
    assert not Metric.objects.filter(key="reorders").exists()


def test_no_other_file_tests_a_kind_by_name():
    source = Path(experiments.__file__).parent
    compared = re.compile(rf"""kind\S* *(!?={{1,3}}|in) *\(?["']?({"|".join(KINDS)})\b""")
    files = [*source.rglob("*.py"), *source.rglob("*.js"), *source.parent.glob("templates/*/*")]
    # Simulated traffic has shapes of its own, which share a name with one kind.
    files = [file for file in files if file.is_file() and "simulation" not in file.parts]
    assert [file.name for file in files if compared.search(file.read_text())] == []
