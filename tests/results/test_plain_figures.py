"""Figures that a person can check against a count of her own."""

import pytest

from experiments.results.showing.plain_figures import plain_lift, plain_total
from experiments.stats.results import MetricSummary, Observed
from tests.admin import scenes
from tests.admin.people import url, words


def test_results_show_conversions_and_the_plain_lift(manager):
    text = words(manager.get(url("experiment_results", scenes.decided().pk)))
    assert "200 20 converted 10% Baseline" in text
    assert "200 80 converted 40% plain +300.0%" in text


def arm(total, mean):
    return Observed(key="a", name="A", units=1000, total=total, mean=mean)


def metric(kind):
    return MetricSummary(key="m", name="M", kind=kind)


@pytest.mark.parametrize(
    ("kind", "total", "mean", "shown"),
    [
        ("sum", 1234.56, 1.23456, "total 1,234.56"),
        ("count", 0, 0, "total 0"),
        ("ratio", 4500, 37.5, "4,500 ÷ 120"),
        ("conversion", 0, None, ""),
    ],
)
def test_each_kind_shows_what_its_average_is_made_of(kind, total, mean, shown):
    assert plain_total(arm(total, mean), metric(kind)) == shown


@pytest.mark.parametrize(("level", "shown"), [(2, "+50.0%"), (0, "+3"), (-2, "+5"), (None, "")])
def test_a_plain_lift_is_relative_only_to_a_level_above_zero(level, shown):
    assert plain_lift(arm(0, 3), arm(0, level), metric("sum"), relative=True) == shown
