import csv
import io
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments.design.sizing.baselines import estimate_baseline
from experiments.durations import DAY_US
from experiments.metrics.kinds.funnel import steps_reached
from experiments.stats.aggregates.details import Lists
from tests.admin.people import url, words
from tests.factories import make_metric, make_running
from tests.metrics.kinds.units import bootstrap_error, enrol_arm, send, shown_error
from tests.metrics.rows import at, enrol, figures, link, observe, update
from tests.transfer.importing import exported

pytestmark = pytest.mark.django_db


def funnel(*steps, **values):
    return make_metric("funnel", kind="funnel", event="", steps=list(steps), **values)


def test_paying_without_the_cart_does_not_pass_for_a_better_checkout(manager):
    """Green adds a button that skips the cart, and its checkout is no better."""
    metric = funnel("cart", "pay")
    make_metric("cart")
    make_metric("pay")
    make_metric("loose", kind="ratio", event="", numerator="pay", denominator="cart")
    loose = make_running("loose", metric="loose", min_days=0)
    ordered = make_running(metric="funnel", min_days=0, method="prove")
    for arm, (carts, then_pay, pay_first) in enumerate([(200, 82, 16), (200, 88, 86)]):
        enrol_arm(loose, arm, 1000)
        units = enrol_arm(ordered, arm, 1000)
        observe(units[:carts], 3, "cart")
        observe(units[:then_pay], 4, "pay")
        observe(units[carts - 10 : carts - 10 + pay_first], 2, "pay")

    results = update(loose, 30).results
    assert [arm.mean for arm in results.arms] == [0.49, 0.87]
    assert results.verdict.arm == "green"
    results = update(ordered, 30).results
    assert results.verdict.kind == "collecting"
    assert [step.units for step in results.metric.steps] == [(200, 200), (82, 88)]
    green = results.arms[1]
    assert green.lift_interval[0] < 0 < green.lift_interval[1]
    arms = [[1] * done + [0] * (1000 - done) for done in (82, 88)]
    assert shown_error(green) == pytest.approx(bootstrap_error(arms, np.mean), rel=0.15)
    page = words(manager.get(url("experiment_results", ordered.pk)))
    assert "82 41% got here, 59% dropped off" in page
    assert "88 44% got here, 56% dropped off" in page
    assert estimate_baseline(metric, at(30)).mean == pytest.approx(0.085, abs=0.1)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 4)), max_size=6), max_size=4))
def test_the_steps_reached_are_those_of_the_longest_chain(units):
    def longest(events):
        times = [[time for step, time in events if step == number] for number in range(3)]
        chains = (chain for steps in range(4) for chain in product(*times[:steps]))
        return max(len(chain) for chain in chains if list(chain) == sorted(chain))

    lists = Lists.of([[n for step, time in one for n in (step, time, time)] for one in units])
    assert steps_reached(lists, 3).tolist() == list(map(longest, units))


def test_steps_count_across_links_within_the_window_and_the_filters():
    funnel("view", "cart", "pay", filters=[{"attribute": "app", "operator": "is_not_set"}])
    experiment = make_running(metric="funnel")
    enrol(experiment, ["linked", "late", "early", "filtered", "dated", "again"], 0)
    link("linked", "account")
    stories = {
        "linked": [("view", 2)],
        "account": [("cart", 3), ("pay", 3)],
        "late": [("view", 2), ("cart", 3), ("pay", 26)],
        "early": [("view", 0), ("cart", 3), ("pay", 4)],
        "filtered": [("view", 2), ("pay", 4)],
        "dated": [("view", 2), ("cart", 3)],
        "again": [("pay", 2), ("cart", 3), ("view", 4), ("cart", 5), ("pay", 6)],
    }
    send((unit, *event, None) for unit, events in stories.items() for event in events)
    send([("filtered", "cart", 3, None)], properties={"app": "ios"})
    send([("dated", "pay", -12, None)], precision_us=DAY_US)
    snapshot = update(experiment, 30)
    assert figures(snapshot) == [(6, 3), (0, 0)]
    assert [step.units[0] for step in snapshot.results.metric.steps] == [5, 4, 3]
    rows = csv.DictReader(io.StringIO(exported(experiment, "outcomes").decode("utf-8-sig")))
    assert {row["unit"]: (float(row["outcome"]), row["steps_reached"]) for row in rows} == {
        **dict.fromkeys(["linked", "dated", "again"], (1, "3")),
        **{"late": (0, "2"), "early": (0, "0"), "filtered": (0, "1")},
    }


def test_a_step_that_never_arrives_is_named():
    funnel("Cart", "pay")
    experiment = make_running(metric="funnel")
    observe(enrol_arm(experiment, 0, 50), 2, "pay")
    (problem,) = [one for one in update(experiment, 30).results.health if "“Cart”" in one.text]
    assert problem.check == "silent_event"
