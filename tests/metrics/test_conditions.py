"""Targeting and filters are one language, with the same answers wherever it is read."""

import json
import math
import os
import random
import subprocess

import msgspec
import pytest
from django.db import connection

from experiments.metrics.tallies.dialects import Parameters
from experiments.metrics.tallies.filters import filter_conditions
from experiments.models import Observation
from manyarm_rules.conditions import OPERATORS, compile_conditions
from tests.servers import ROOT

TABLE = Observation._meta.db_table
TEXTS = [
    *("", "pro", "Pro", "pro ", "Zoë", "🙂", "true", "false", "null", "[1]", "{}", "%s", "'\"\\"),
    *("3", "3.0", "03", "+3.", "3e0", "30e-1", ".5", "-0", "0", "1", "2.10", "9.99", "12", "0x3"),
    *(
        "3\u3000",
        "\u00a03",
        " 3",
        "3\n",
        "3\u200b",
        "٣",
        "３",
        "²",
        "1,5",
        "1_0",
        "NaN",
        "Infinity",
    ),
    *("1e308", "1e309", "-1e999", "1e-323", "1e-324", "-1e-999", "1e-999999", "1e99999999999"),
    *("0e999999", "9" * 400, "0." + "0" * 400 + "1", "1" + "0" * 400 + "e-400", "1e0001"),
    *("9007199254740993", "0.30000000000000004", "0.299999999999999988897769753748"),
    *("2.9", "2.10.0", "v2.10", "V2.10.0+b-1", "2.10.0-beta.2", "2.10.0-beta.11", "2.10.0-Beta"),
    *("2.10.0-beta..1", "2.10.0-" + "1" * 17, "2.10.0--", "1.2.3.4", "1.2.3.4.5", "2.١٠", "vv2"),
]
NUMBERS = [
    *(0, -0.0, 1, 2, 2.0, 3, 3.0, -3, 12, 120, 0.5, 2.1, 9.99, 0.3, 0.1 + 0.2, 1e-7, 5e-324),
    *(2**53 - 1, 2**53, 2**53 + 1, -(2**63), 2**64, 10**30, 1e23, 1e300, 1.7976931348623157e308),
]
NAMES = ["a", "value", "a.b", "a.b.c", "a.", "größe", "größe.b", "\"%s'[0]\\", "a b", "length"]
KEYS = [*NAMES, "b", "c", ""]


def scalar(rng):
    if rng.random() < 0.1:
        return rng.choice([True, False, rng.random() * 10 ** rng.randint(-20, 20)])
    return rng.choice(rng.choice([TEXTS, NUMBERS]))


def json_value(rng, depth):
    shape = rng.choice(["scalar"] * 5 + ["null"] + ["list", "object", "object"] * (depth < 4))
    if shape == "list":
        return [json_value(rng, depth + 1) for _ in range(rng.randint(0, 3))]
    if shape == "object":
        return {key: json_value(rng, depth + 1) for key in rng.sample(["b", "c", ""], 2)}
    return scalar(rng) if shape == "scalar" else None


def some_group(rng, depth=1):
    while True:
        parts = []
        for _ in range(rng.choice([1, 1, 1, 2, 3])):
            operator = rng.choice(list(OPERATORS))
            listed = [scalar(rng) for _ in range(rng.choice([1, 2, 12]))]
            value = listed if operator.endswith("in") else listed[0]
            condition = {"attribute": rng.choice(NAMES), "operator": operator, "value": value}
            nests = depth < 3 and rng.random() < 0.1
            parts.append(some_group(rng, depth + 1) if nests else condition)
        group = {"match": rng.choice(["all", "any"]), "conditions": parts}
        if len(parts) == 1 and operator == "not_equals" and rng.random() < 0.5:
            parts.append(condition | {"operator": "is_not_set"})
        try:
            compile_conditions(group)
        except ValueError:
            continue
        return group


def world(seed):
    """Groups, objects to try them on, and for each group the places of those that meet it."""
    rng = random.Random(seed)
    objects = [{}, *(dict.fromkeys(NAMES, value) for value in TEXTS + NUMBERS)]
    objects += [{key: json_value(rng, 1) for key in rng.sample(KEYS, 6)} for _ in range(120)]
    groups = [some_group(rng) for _ in range(300)]
    matchers = map(compile_conditions, groups)
    return groups, objects, [[n for n, one in enumerate(objects) if m(one)] for m in matchers]


def store(objects):
    """As the API does. An event's own value stands in for a property of that name, if it can."""
    rows = []
    for place, properties in enumerate(objects):
        own = properties.get("value")
        if isinstance(own, float) and abs(own) <= 1e15 and place % 2:
            properties = {name: one for name, one in properties.items() if name != "value"}
        else:
            own = None if own is None else -77
        text = msgspec.json.encode(properties) if place % 3 else json.dumps(properties).encode()
        rows.append((str(place), own, text.decode() if properties else None))
    with connection.cursor() as cursor:
        cursor.executemany(
            f"""INSERT INTO {TABLE} (unit, event, value, occurred_us, properties)
            VALUES (%s, 'purchase', %s, 0, %s)""",
            rows,
        )


def passing(group):
    parameters = Parameters()
    (sql,) = filter_conditions([group], parameters)
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT unit FROM {TABLE} o WHERE {sql}", parameters)
        return sorted(int(unit) for (unit,) in cursor.fetchall())


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_EXAMPLES", "3"))))
def test_the_database_answers_as_python_does(db, seed):
    groups, objects, expected = world(seed)
    assert sum(0 < len(places) < len(objects) for places in expected) > len(groups) / 2
    store(objects)
    for group, places in zip(groups, expected, strict=True):
        differing = set(passing(group)) ^ set(places)
        assert not differing, (group, objects[min(differing)])


@pytest.mark.node
@pytest.mark.parametrize("seed", range(2))
def test_typescript_answers_as_python_does(seed):
    groups, objects, expected = world(seed)
    code = """
        import { readFileSync } from "node:fs";
        import { compileConditions } from "./dist/rules/conditions.js";
        const [groups, objects] = JSON.parse(readFileSync(0, "utf8"));
        const places = (matches) => [...objects.keys()].filter((n) => matches(objects[n]));
        console.log(JSON.stringify(groups.map((group) => places(compileConditions(group)))));"""
    said = subprocess.check_output(
        ["node", "--input-type=module", "-e", code],
        input=json.dumps([groups, objects]).encode(),
        cwd=ROOT / "sdk/js",
    )
    assert json.loads(said) == expected


def one(attribute, operator, value):
    return {"conditions": [{"attribute": attribute, "operator": operator, "value": value}]}


@pytest.mark.parametrize(
    ("group", "objects", "places"),
    [
        (one("n", "gte", 3), [{"n": "3\u3000"}, {"n": "3"}, {"n": 10**400}, {"n": "1e999"}], [1]),
        (one("value", "gte", 100), [{"value": 99}, {"value": 100.0}, {}, {"value": 250}], [1, 3]),
        (one("tags", "in", ["shoes"]), [{"tags": ["hats", "shoes"]}, {"tags": ["hats"]}], [0]),
        (one("plan", "not_equals", "pro"), [{"plan": "pro"}, {"plan": "free"}, {}], [1]),
        (
            one("product.category", "equals", "shoes"),
            [
                {"product": {"category": "shoes"}},
                {"product": {"category": "shoes"}, "product.category": "hats"},
                {"product": [{"category": "hats"}, {"category": "shoes"}]},
            ],
            [0, 2],
        ),
    ],
)
def test_known_answers(db, group, objects, places):
    store(objects)
    assert passing(group) == places


def test_a_decimal_is_compared_to_its_last_digit(db):
    rng = random.Random(0)
    numbers = sorted(rng.random() * 10 ** rng.randint(-30, 30) for _ in range(60))
    store([{"n": number} for number in numbers])
    for place, number in enumerate(numbers):
        assert passing(one("n", "lte", number))[-1] == place
        assert place not in passing(one("n", "lte", math.nextafter(number, 0)))
