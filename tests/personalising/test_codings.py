import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments.limits import MAX_CONTEXTS
from experiments.metrics import tallies
from experiments.metrics.codings import SAMPLE_UNITS, grow_codings, sample_attributes
from experiments.models import Assignment
from experiments.serving.context_weights import blank_codings, codes_of, earlier_contexts
from experiments.stats.aggregates.moments import CONTEXT, COUNT, Moments, Y
from manyarm_rules.contexts import context_finder
from tests.factories import make_running
from tests.metrics.rows import at, enrol, observe, us


def coding_of(values, earlier=None):
    return grow_codings([earlier] if earlier else blank_codings("a"), [{"a": v} for v in values])[0]


def store(experiment, sample):
    Assignment.objects.bulk_create(
        Assignment(
            experiment=experiment, unit=str(n), arm=0, period=1, exposed_us=us(1), attributes=one
        )
        for n, one in enumerate(sample)
    )


@pytest.mark.parametrize(
    ("values", "listed"),
    [
        (["phone"] * 300 + ["desktop"] * 500 + ["watch"] * 3 + [None, ""] * 99, "desktop phone"),
        ([True, "true", False] * 50, "true false"),
        ([1, "1", 2.0, 2, 2, 3] * 50, "2 1 3"),
        (["2.1", "2.10"] * 50, "2.1 2.10"),
        ([f"visitor-{n}" for n in range(500)], ""),
        ([["a"], {"a": 1}, "x" * 101] * 50, ""),
    ],
)
def test_common_text_flags_and_a_few_whole_numbers_are_told_apart(values, listed):
    assert coding_of(values) == {"name": "a", "values": listed.split(), "cuts": []}


@pytest.mark.parametrize(
    ("values", "cuts"),
    [
        (list(range(80)) * 5, [10, 20, 30, 40, 50, 60, 70]),
        ([str(n) for n in range(80)] * 5, [10, 20, 30, 40, 50, 60, 70]),
        ([1, 1.5, 2] * 100, [1.5, 2]),
        ([0.5] * 300, []),
        (range(100), []),
        ([*range(80), *["unknown"] * 20, *["n/a"] * 10] * 5, [10, 20, 30, 40, 50, 60, 70]),
    ],
)
def test_amounts_are_cut_into_even_bands_at_round_numbers(values, cuts):
    assert coding_of(values) == {"name": "a", "values": [], "cuts": cuts}


def test_an_amount_that_is_mostly_zero_keeps_zero_apart():
    coding = coding_of([0] * 900 + list(range(1, 101)))
    assert coding["cuts"][0] == 1
    assert len(coding["cuts"]) > 2


def test_a_small_first_sample_does_not_turn_an_amount_into_names():
    first = coding_of([0] * 25 + [1, 2, 5])
    assert first == {"name": "a", "values": [], "cuts": []}
    assert coding_of([0] * 900 + list(range(1, 101)), first)["cuts"][0] == 1


def test_one_unit_that_is_drawn_again_and_again_makes_no_value_common(db):
    experiment = make_running()
    for round in range(30):
        enrol(experiment, ["ann"], 0, round=round, attributes={"email": "ann@example.com"})
    assert sample_attributes(experiment, at(2)) == [{"email": "ann@example.com"}]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=40))
def test_cuts_rise_and_leave_no_band_empty(numbers):
    sample = [{"a": number} for number in numbers * 200]
    (coding,) = grow_codings(blank_codings("a"), sample)
    bands = set(map(context_finder([coding]), sample))
    assert not coding["cuts"] or bands == set(range(1, len(coding["cuts"]) + 2))


def test_a_value_keeps_its_code_and_cuts_never_move():
    first = coding_of(["phone", "desktop", "desktop"] * 50)
    assert coding_of(["tablet"] * 900 + ["phone"] * 50, first)["values"] == [
        *("desktop", "phone", "tablet")
    ]
    assert coding_of(range(1000), first) == first
    banded = coding_of(range(1000))
    assert coding_of(range(5000, 9000), banded) == coding_of(["x"] * 500, banded) == banded


def test_contexts_are_limited_and_no_attribute_is_crowded_out():
    rng = np.random.default_rng(1)
    sample = [
        {"a": f"a{a}", "b": f"b{b}", "c": c, "d": d + 0.5}
        for a, b, c, d in rng.integers(40, size=(4000, 4)).tolist()
    ]
    codings = grow_codings(blank_codings("abcde"), sample)
    assert all(one["values"] or one["cuts"] for one in codings[:4])
    later = grow_codings(codings, [one | {"e": n % 2 == 0} for n, one in enumerate(sample)])
    assert later[4]["values"] == ["false", "true"]
    assert MAX_CONTEXTS / 2 < len(codes_of(later)) <= MAX_CONTEXTS


ODD = [
    *("phone", "Phone", "", "7", 7, 7.0, "07", "true", True, False, 1, 0, "1.5", 1.5, None),
    *(["phone"], {"a": 7}, 'say "hi"', "é🙂", 0.1, 0.09999999999999999, "1e1", "1e999", -3),
    *(10**30, str(2**60), 2**60, "-0", "٣"),
]
EARLIER = [
    {"name": 'a"%s', "values": ["phone"], "cuts": []},
    {"name": "none", "values": [], "cuts": []},
    {"name": "n.é", "values": [], "cuts": []},
]
CODINGS = [
    EARLIER[0]
    | {"values": ["phone", "7", "true", "1", "1.5", 'say "hi"', "é🙂", str(2**60), "-0"]},
    EARLIER[1],
    EARLIER[2] | {"cuts": [0.1, 7]},
]
SAMPLE = [{'a"%s': first, "n.é": second} for first in ODD for second in ODD]


def test_the_database_puts_each_unit_in_the_context_that_served_it(db):
    experiment = make_running()
    store(experiment, [*SAMPLE, None])
    observe([str(n) for n in range(0, len(SAMPLE), 3)])
    definition = tallies.specify_tally(experiment, experiment.metric, [], [], codings=CODINGS)
    tally = tallies.tally(definition, tallies.read_marks(at(100)))
    served = list(map(context_finder(CODINGS), [*json.loads(json.dumps(SAMPLE)), {}]))
    for figure, expected in (COUNT, served), (Y, served[:-1:3]):
        sums = np.bincount(tally.keys[CONTEXT], tally.about(0.0)[figure])
        assert {context: total for context, total in enumerate(sums) if total} == Counter(expected)


def test_all_units_of_a_context_shared_one_context_before_the_codings_grew():
    earlier = earlier_contexts(CODINGS, EARLIER)
    now, then = context_finder(CODINGS), context_finder(EARLIER)
    assert [earlier[now(one)] for one in SAMPLE] == list(map(then, SAMPLE))
    assert earlier_contexts(CODINGS, CODINGS) == list(range(len(codes_of(CODINGS))))


def test_the_sample_is_even_whatever_order_units_came_in(db):
    experiment = make_running()
    store(experiment, [{"turn": n % 6, "late": n >= 9000} for n in range(12_000)])
    sample = sample_attributes(experiment, at(2))
    assert len(sample) == pytest.approx(SAMPLE_UNITS, rel=0.05)
    assert np.mean([one["late"] for one in sample]) == pytest.approx(0.25, abs=0.02)
    assert min(Counter(one["turn"] for one in sample).values()) > len(sample) / 7


def test_groups_stay_apart_when_their_keys_span_more_than_one_integer_can_number():
    wide = {name: [0, 10**5, 0] for name in ("arm", "period", "day", "context")}
    assert Moments.of_units([-1e9, 1e9, -1e9], **wide).sums[COUNT].tolist() == [2, 1]
