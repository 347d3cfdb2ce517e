"""Results are for each user, and their errors count accounts."""

import numpy as np
import pytest

from benchmarks.account_worlds import TUNING
from benchmarks.accounts import bootstrap_error, play
from experiments.design import lifecycle
from experiments.events import ingest
from experiments.events.erasure import erase
from experiments.metrics import tallies
from experiments.metrics.tallies.refresh import advance, tally_afresh
from experiments.models import Assignment, Experiment
from experiments.results.analysis import analyse
from experiments.stats import estimate
from experiments.stats.accounts.fading import fade
from experiments.stats.accounts.sizes import effective_users
from experiments.stats.aggregates.moments import Moments
from tests.accounts.companies import ask, companies, open_test, set_weights, work_a_day
from tests.design.filling import text_of
from tests.design.test_planner import shown, url
from tests.factories import ACTOR, make_draft, make_metric
from tests.metrics.rows import at, link, observe, update, us

pytestmark = pytest.mark.django_db


def fit_of(experiment, hours=24):
    return estimate(
        analyse(Experiment.objects.get(pk=experiment.pk), at(hours)).primary.closed.cells
    )


def by_account(rows, numerator, denominator):
    names, arms, values = map(np.array, zip(*rows, strict=True))
    _, first, account = np.unique(names, return_index=True, return_inverse=True)
    sums = (np.bincount(account, figure(values)) for figure in (denominator, numerator))
    return 1 * (arms[first] == "green"), *sums


def bought(values):
    return values > 0


@pytest.mark.parametrize(
    ("metric", "numerator", "denominator"),
    [("buyers", bought, np.ones_like), ("revenue", abs, np.ones_like), ("order", abs, bought)],
)
def test_figures_agree_with_a_bootstrap_by_account(metric, numerator, denominator):
    make_metric("buyers", event="purchase", window_hours=1)
    make_metric("revenue", event="purchase", window_hours=1, kind="sum")
    make_metric("order", kind="ratio", event="", numerator="revenue", denominator="buyers")
    experiment = open_test(metric=metric)
    rows = work_a_day(experiment, companies(120, inequality=0.7), 1)
    arm, size, total = by_account(rows, numerator, denominator)

    fit = fit_of(experiment)

    control, green = (total[arm == one].sum() / size[arm == one].sum() for one in (0, 1))
    assert fit.difference[1] == pytest.approx(green - control)
    resampled = bootstrap_error(arm, size, total, np.random.default_rng(0))
    assert 0.95 < fit.covariance[1, 1] ** 0.5 / resampled < 1.3


def test_a_quantiles_error_agrees_with_a_bootstrap_by_account():
    make_metric("p75", event="purchase", window_hours=1, kind="quantile", quantile=0.75)
    experiment = open_test(metric="p75")
    rows = work_a_day(experiment, companies(200, inequality=0.5, users=10), 1)
    rng, resampled = np.random.default_rng(0), []
    for arm in ("control", "green"):
        orders = {}
        for name, _, value in filter(lambda row: row[1] == arm and row[2], rows):
            orders.setdefault(name, []).append(value)
        own = list(orders.values())
        draws = rng.integers(len(own), size=(300, len(own)))
        resampled.append(
            [np.quantile(np.concatenate([own[n] for n in one]), 0.75) for one in draws]
        )

    error = fit_of(experiment).covariance[1, 1] ** 0.5

    assert 0.75 < error / np.std(np.subtract(*resampled)) < 1.5


def test_counting_users_would_find_winners_among_equal_arms_and_counting_accounts_does_not():
    world = TUNING["40, one a third of all users"]

    ours, naive = (play(world, "prove", 20, 0, by_account) for by_account in (True, False))

    assert ours.winners <= 0.05 < naive.winners
    assert naive.covered < 0.7 < 0.9 <= ours.covered


def test_accounts_are_compared_only_with_those_drawn_under_the_same_weights():
    experiment = open_test()
    keen = [(name, size, 1.0) for name, size, _ in companies(40)]
    idle = [(name, size, -3.0) for name, size, _ in companies(60, seed=1)]
    work_a_day(experiment, keen, 1)
    set_weights(experiment, [0.1, 0.9], 24)
    work_a_day(experiment, keen + idle, 25)

    control, green = update(experiment, 48).results.arms

    assert green.mean - control.mean < -0.2
    assert green.lift_interval[0] < 0 < green.lift_interval[1]


def test_a_real_lift_ships_with_guardrails_and_segments_by_account(api, viewer):
    make_metric("orders", event="purchase", window_hours=1, kind="count")
    guardrails = [{"metric": "orders", "tolerance": 0.1}]
    experiment = open_test(method="prove", min_days=0, guardrails=guardrails)
    rows = work_a_day(experiment, companies(150, users=5), 1, lift=2)

    results = update(experiment, 24).results

    assert (results.verdict.kind, results.health) == ("winner", ())
    assert results.guardrails[0].arms[1].lift_interval == pytest.approx(
        results.arms[1].lift_interval
    )
    assert {segment.attribute for segment in results.segments} == {"plan"}
    assert sum(arm.accounts for one in results.segments for arm in one.arms) == 150
    shown = api.get("/api/v1/experiments/checkout/results").json()
    assert sum(arm["units"] for arm in shown["arms"]) == len(rows)
    assert shown["accounts"]["accounts"] == sum(arm["accounts"] for arm in shown["arms"]) == 150
    page = viewer.get(url("results", experiment))
    assert "Accounts 150" in text_of(page)


def test_many_users_in_a_few_accounts_give_no_lift_and_move_no_weights():
    experiment = open_test(min_days=0)
    work_a_day(experiment, companies(7, users=80, inequality=0), 1, lift=3)

    snapshot = update(experiment, 24)

    assert snapshot.results.arms[1].lift is None
    assert "each arm needs 5 measured accounts" in snapshot.verdict_text
    assert "13 more accounts" in snapshot.reason
    assert snapshot.new_weights == [0.5, 0.5]


def test_weights_move_once_enough_accounts_have_come_and_then_wait_again():
    experiment = open_test()
    work_a_day(experiment, companies(60), 1, lift=2)

    first, second = update(experiment, 24 * 4), update(experiment, 24 * 5)

    assert first.new_weights[1] > 0.6
    assert second.new_weights == first.new_weights
    assert "wait for 20 more accounts" in second.reason


def test_the_check_of_shares_counts_accounts():
    experiment = open_test()
    work_a_day(experiment, [*companies(60, users=2), ("giant", 500, -1)], 1)
    assert [one.check for one in update(experiment, 24).results.health] == ["dominant_account"]

    Assignment.objects.filter(arm=1).delete()
    experiment.tallies.all().delete()

    assert "has 0 accounts" in update(experiment, 25).results.health[0].text


@pytest.mark.parametrize(("hours", "helps"), [(-48, True), (12, False)])
def test_only_history_from_before_the_launch_sharpens_results(hours, helps):
    """A colleague who is enrolled later may already have felt the account's arm."""
    experiment = open_test()
    firms = companies(80, spread=1.5, inequality=0.3, users=15)
    work_a_day(experiment, firms, 30)
    plain = fit_of(experiment, 48).covariance[1, 1]
    rng = np.random.default_rng(1)
    chances = {f"{name}-30-{n}": odds for name, size, odds in firms for n in range(size)}
    observe([unit for unit, odds in chances.items() if rng.logistic() < odds], hours)

    ratio = fit_of(experiment, 48).covariance[1, 1] / plain

    assert ratio < 0.5 if helps else ratio == pytest.approx(1)


@pytest.mark.parametrize(("later_lift", "verdict"), [(0, "collecting"), (3, "winner")])
def test_a_lift_that_fades_waits_for_a_person(later_lift, verdict):
    experiment = open_test(method="prove")
    firms = companies(80, inequality=0.3, spread=0.3, users=5)
    work_a_day(experiment, firms, 1, lift=3)
    work_a_day(experiment, firms, 24 * 6, lift=later_lift)

    results = update(experiment, 24 * 8).results

    assert results.verdict.kind == verdict
    assert ("fading_lift" in [one.check for one in results.health]) == (not later_lift)


def test_an_incremental_tally_equals_a_recount():
    make_metric(kind="sum", window_hours=3)
    experiment = open_test()

    def definition():
        experiment.refresh_from_db()
        splits = tallies.sample_splits(experiment, at(2))
        return tallies.specify_tally(experiment, experiment.metric, [], [], splits)

    work_a_day(experiment, companies(30), 1)
    erase("c0-2-1-0", ACTOR, at(2))
    spec, old = definition(), tallies.read_marks(at(10))
    moments = tally_afresh(spec, old)
    set_weights(experiment, [0.2, 0.8], 11)
    work_a_day(experiment, companies(5) + companies(5, seed=1), 12)
    ingest.record_observations([{"unit": "c0-3-1-0", "event": "purchase", "value": 7}], us(2))
    observe(["c0-4-1-0"], -30, values=5)
    link("c0-0-1-0", "c0-1-1-0")
    ask("c0-5-1-0", "c1-0", 13)
    new = tallies.read_marks(at(14))

    advanced, recounted = advance(spec, moments, old, new), tally_afresh(spec, new)

    assert (advanced.keys == recounted.keys).all()
    assert advanced.about(0.0) == pytest.approx(recounted.about(0.0))


def test_equal_accounts_have_the_textbook_design_effect():
    assert effective_users(5000, 100, 0.01, 0.1) == pytest.approx(5000 / (1 + 49 * 0.1))
    assert effective_users(5000, 5000, 0, 0.5) == pytest.approx(5000, rel=0.01)
    assert effective_users(5000, 100, 1 / 3, 0.1) < effective_users(5000, 100, None, 0.1) < 200


def test_the_planner_asks_for_accounts_and_counts_them(manager):
    experiment = make_draft(
        randomise_by="company", baseline=0.2, daily_units=1000, practical_difference=0.04
    )
    assert "Say how many accounts" in text_of(manager.get(url("plan", experiment)))

    shown(manager, experiment).save(expected_accounts="100")
    assert "Too few accounts" in text_of(manager.get(url("plan", experiment)))
    shown(manager, experiment).save(expected_accounts="900", largest_account="1", likeness="5")
    assert "You have enough accounts" in text_of(manager.get(url("plan", experiment)))


def test_a_fade_is_measured_without_bias_and_seldom_found_where_there_is_none():
    rng, errors = np.random.default_rng(0), []
    for _ in range(200):
        sizes = np.ceil(20 * rng.lognormal(0, 1.2, 50)).astype(int)
        account = np.repeat(np.arange(50), sizes)
        arm, day = account % 2, rng.integers(2, size=len(account))
        own_levels = rng.normal(0, 0.4, 50)[account] + rng.normal(0, 0.2, (50, 2))[account, day]
        y = rng.normal(own_levels + day + 0.3 * arm * (day == 0))
        users = Moments.of_units(y, arm=arm, day=day, context=account)
        found = fade(users, (1, 2), 1, is_ratio=False)
        errors.append((found.change - 0.3) / found.error)

    assert abs(np.mean(errors)) < 0.2
    assert 0.8 < np.std(errors) < 1.15


@pytest.mark.parametrize(
    "kind", [{}, {"kind": "quantile", "quantile": 0.5}, {"kind": "active_days"}]
)
def test_updates_run_before_any_user_or_closed_window_and_with_an_arm_retired(kind):
    make_metric(window_hours=48, **kind)
    experiment = open_test(arms=("control", "green", "blue"))
    assert "no units" in update(experiment, 1).verdict_text
    work_a_day(experiment, companies(60), 2)
    assert update(experiment, 24).results.accounts.likeness is None
    work_a_day(experiment, companies(60), 60)
    lifecycle.retire(experiment.pk, "blue", "", ACTOR, at(61))

    results = update(experiment, 120).results

    assert results.accounts.accounts == 60
    assert results.arms[2].retired
