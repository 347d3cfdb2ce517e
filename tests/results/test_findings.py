import re

import numpy as np
from scipy import stats
from statsmodels.stats.multitest import multipletests

from experiments.stats.results import ArmComparison, MetricSummary, SecondaryResult
from experiments.stats.summary.findings import mark_findings
from tests.admin.people import url
from tests.factories import make_metric, make_running
from tests.metrics.rows import fill, observe, update

Z = stats.norm.ppf(0.975)


def found_among(scores):
    """`scores` has a row of standard scores for each metric, with one for each treatment."""
    metrics = [
        SecondaryResult(
            metric=MetricSummary(key="m", name="M", kind="sum"),
            arms=tuple(
                ArmComparison(key=str(arm), name="", lift_interval=(z - Z, z + Z))
                for arm, z in enumerate(row)
            ),
        )
        for row in scores
    ]
    return [arm.key in one.findings for one in mark_findings(metrics) for arm in one.arms]


def test_findings_are_those_of_holms_method():
    rng = np.random.default_rng(3)
    for shape in [(1, 1), (5, 1), (20, 3)] * 2:
        scores = rng.normal(0, 2, shape)
        expected = multipletests(2 * stats.norm.sf(abs(scores.ravel())), method="holm")[0]
        assert found_among(scores) == expected.tolist()


def test_twenty_metrics_with_no_effect_seldom_yield_a_finding():
    scores = np.random.default_rng(4).normal(size=(1_000, 20, 1))
    assert (abs(scores) > Z).any(1).mean() > 0.6
    assert (
        np.mean([any(found_among(one)) for one in scores])
        < stats.binom.ppf(0.99, 1_000, 0.05) / 1_000
    )


def test_the_page_colours_only_what_stands_out_among_them_all(viewer, api):
    counts = {"clear": 200, "marginal": 135, **{f"flat{n}": 100 for n in range(6)}}
    keys = [make_metric(name).key for name in counts]
    experiment = make_running(secondary_metrics=keys, max_days=1, min_days=1, ask_first=True)
    control, green = fill(experiment, [100, 100], units=1_000)
    for name, count in counts.items():
        observe(control[:100] + green[:count], event=name)
    update(experiment, 26)

    listed = api.get("/api/v1/experiments/checkout/results").json()["secondary"]
    by_key = {one["metric"]["key"]: one for one in listed}
    assert by_key["marginal"]["arms"][1]["lift_interval"][0] > 0
    assert {key for key, one in by_key.items() if one["findings"] == ["green"]} == {"clear"}
    page = viewer.get(url("experiment_results", experiment.pk)).text
    assert len(re.findall(r"ma-lift (?:good|bad)", page)) == 1
