"""The code on the launch page works as it is copied."""

import json
import shlex

import pytest

from experiments.admin.design.snippets import snippets
from experiments.design.examples import example_meeting
from manyarm_rules.conditions import OPERATORS, compile_conditions
from tests.factories import make_key, make_metric, make_running


def condition(attribute, operator, value=None):
    return {"attribute": attribute, "operator": operator, "value": value}


def group(*conditions, match="all"):
    return {"match": match, "conditions": list(conditions)}


def value_for(operator):
    if operator.startswith("version"):
        return "2.10"
    return ["DE", "AT"] if operator.endswith("in") else 18


@pytest.mark.parametrize(
    "conditions",
    [
        *(group(condition("a.b", name, value_for(name))) for name in OPERATORS),
        group(condition("a", "gt", 0.1), condition("a", "lt", 0.2)),
        group(condition("a", "version_gt", "2.1"), condition("a", "version_lt", "2.2")),
        group(condition("a", "equals", "x"), condition("a", "equals", "y")),
        group(condition("a", "not_equals", "example")),
        group(
            group(condition("a", "is_not_set"), condition("b", "equals", True), match="any"),
            condition("a", "prefix", "x"),
        ),
    ],
)
def test_an_example_meets_its_conditions(conditions):
    assert compile_conditions(conditions)(example_meeting(conditions))


@pytest.fixture
def targeted(db):
    filters = group(condition("value", "gte", 100), condition("gift", "equals", False))
    make_metric(filters=filters)
    return make_running(
        arms=[{"key": "control", "payload": 5}, {"key": "green", "payload": 7}],
        targeting=group(condition("country", "in", ["DE"]), condition("paid", "equals", True)),
        segment_by=["country", "device"],
    )


def test_the_requests_enrol_a_unit_and_pass_the_metrics_filters(targeted, api):
    commands = snippets(targeted, "", "key")["HTTP"].split("\n\n")
    asked, tracked = (json.loads(shlex.split(one, comments=True)[-1]) for one in commands)
    assert api.post("/api/v1/assign", asked).json()["enrolled"]
    (observation,) = tracked["observations"]
    assert (observation["value"], observation["properties"]) == (100, {"gift": False})


def test_the_python_runs_and_reads_the_payload(live_server, targeted):
    code, names = snippets(targeted, live_server.url, make_key("client")), {}
    exec(code["Python"], names)
    names["manyarm"].close()
    assert names["payload"] == {"control": 5, "green": 7}[names["arm"]]
    assert names["assignment"].enrolled
    assert "const { arm, payload }" in code["JavaScript"]
