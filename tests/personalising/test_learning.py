"""A personalised experiment from its start to its verdict, through the real services."""

import numpy as np
import pytest

from experiments.design import editing, lifecycle
from experiments.events.erasure import erase
from experiments.models import Assignment, Experiment
from experiments.results.personalising.card import personalisation_lines
from experiments.results.personalising.periods import FIRST_PERIODS
from experiments.results.personalising.words import advise_rule
from experiments.serving.assignments import AssignRequest, assign
from tests.factories import ACTOR, make_metric
from tests.metrics.rows import at, link, observe, update, us
from tests.personalising.shop import (
    ONE_DAY,
    PHONES,
    by_device,
    open_shop,
    run,
    served,
    visit,
    visitors,
)

pytestmark = pytest.mark.django_db


def test_each_device_comes_to_get_its_own_arm_and_the_rule_ships():
    experiment = open_shop()
    results = run(experiment, 3)
    assert served(experiment, device="phone", country="DE")["compact"] > 0.7
    assert served(experiment, device="desktop", country="never seen")["classic"] > 0.7
    assert results.saved > 0
    assert not results.health

    results = run(experiment, 21, first=3)
    found = results.personalisation
    assert (results.verdict.kind, found.text) == ("rule", "Device matters; country does not.")
    assert experiment.rule == [{"when": PHONES, "arm": "compact"}]
    assert results.verdict.text.startswith(
        "Ship a rule: where device is “phone”, Compact; for everyone else, Classic. "
        "It beats the best single arm, Classic, by "
    )
    low, high = found.gain.lift_interval
    assert 0 < low < found.gain.lift < high
    assert found.gain.lift == pytest.approx(0.4 * (0.25 - 0.10), abs=high - low)
    assert [group.share for group in found.groups] == pytest.approx([0.4, 0.6], abs=0.03)
    assert served(experiment, device="phone")["compact"] == served(experiment)["classic"] == 1


def test_an_unproved_rule_claims_no_gain_even_if_its_range_is_above_zero():
    results = run(open_shop(), 1, count=3000)
    found = results.personalisation
    assert results.verdict.text.startswith("Collecting: this rule leads so far: where device is")
    assert found.gain.lift_interval[0] > 0
    assert found.text.startswith("Device matters so far, but that is not yet shown to last")
    assert "no gain is proved" in personalisation_lines(results)[0]
    assert "is not proved to beat" in advise_rule(found, "Classic")


def test_where_nothing_matters_it_ends_on_one_arm():
    experiment = open_shop(min_days=3)
    results = run(experiment, 14, lambda attributes, arm: {"purchase": (0.2, 0.35, 0.2)[arm]})
    assert (results.verdict.arm, experiment.rule) == ("compact", [])
    assert results.personalisation.text == (
        "No difference by device or country was found, so one arm suits everyone."
    )


def test_a_number_is_cut_into_bands_and_the_rule_names_a_range():
    def by_age(attributes, arm):
        return {"purchase": 0.4 if arm == (attributes["age"] >= 50) else 0.2}

    experiment = open_shop(personalise_by=["age"], **ONE_DAY)
    run(experiment, 1, by_age, count=4000)
    assert len(experiment.rule) == 1
    assert served(experiment, age=44)["classic"] == served(experiment, age="57.5")["compact"] == 1


def test_no_figure_credits_an_arm_with_the_kind_of_units_that_it_gets():
    """Only phones complain or subscribe, whatever their arm. Compact gets most of them."""

    def chances(attributes, arm):
        side = 0.5 if attributes["device"] == "phone" else 0.02
        return by_device(attributes, arm) | {"complaint": side, "subscribe": side}

    make_metric("complaint", window_hours=1, higher_is_better=False)
    make_metric("subscribe", kind="sum", window_hours=1)
    experiment = open_shop(
        guardrails=[{"metric": "complaint", "tolerance": 0.1}],
        secondary_metrics=["subscribe"],
        segment_by=["country"],
    )
    results = run(experiment, 5, chances)
    for classic, compact, _ in results.guardrails[0].arms, results.secondary[0].arms:
        assert compact.mean > 2 * classic.mean
        assert compact.lift_interval[0] < 0 < compact.lift_interval[1]
    assert not results.guardrails[0].harmed
    assert not any(arm.retired for arm in results.arms)
    # Compact gains 15 points on phones and loses 15 on desktops.
    for compact in results.arms[1], *(segment.arms[1] for segment in results.segments):
        assert abs(compact.difference) < 0.09
        assert compact.mean - results.arms[0].mean < compact.difference


def test_an_arm_that_harms_a_guardrail_is_retired_in_every_context():
    def chances(attributes, arm):
        return by_device(attributes, arm) | {"complaint": 0.4 if arm == 1 else 0.05}

    make_metric("complaint", window_hours=1, higher_is_better=False)
    experiment = open_shop(guardrails=[{"metric": "complaint", "tolerance": 0.05}])
    results = run(experiment, 3, chances)
    assert results.guardrails[0].harmed == ("compact",)
    assert not any(row[1] for row in experiment.period.contexts["weights"])


def test_a_rule_that_harms_a_segment_waits_for_a_person():
    def chances(attributes, arm):
        if attributes["device"] == "desktop":
            return by_device(attributes, arm)
        return {"purchase": (0.3, 0.02 if attributes["country"] == "FR" else 0.7, 0.3)[arm]}

    experiment = open_shop(personalise_by=["device"], segment_by=["country"], **ONE_DAY)
    results = run(experiment, 1, chances, count=3000)
    assert (experiment.status, experiment.snapshot.needs_decision) == ("running", True)
    assert results.verdict.text == (
        "Your decision: the rule leads overall, but does harm with Compact where country is “FR”."
    )
    assert served(experiment, device="phone")["classic"] > 0.15


def test_units_keep_their_arms_and_a_preview_keeps_its_contexts_weights():
    experiment = open_shop()

    def ask(prefix, device, **options):
        attributes = {"device": device}
        requests = [
            AssignRequest("checkout", f"{prefix}{n}", attributes, **options) for n in range(60)
        ]
        return [reply.arm for reply in assign(requests, us(60))]

    run(experiment, 1)
    enrolled, previewed = ask("a", "phone"), ask("b", "phone", enrol=False)
    assert previewed != ask("b", "desktop", enrol=False)
    period = experiment.period.number
    editing.edit_experiment(experiment.pk, {"control_share": 0.8}, ACTOR, at(25))
    assert ask("b", "phone", enrol=False) != previewed
    assert ask("b", "phone", period=period) == previewed
    assert ask("a", "desktop") == enrolled


def test_late_and_retired_arms_change_every_context_and_lose_nothing_learned():
    experiment = open_shop()
    run(experiment, 2)
    editing.add_arm(experiment.pk, {"key": "late"}, ACTOR, at(48))
    lifecycle.retire(experiment.pk, "bold", "", ACTOR, at(48))
    phones, desktops = (served(experiment, device=one) for one in ("phone", "desktop"))
    assert min(phones["late"], desktops["late"]) > 0.2
    assert phones["bold"] == desktops["bold"] == 0
    assert phones["compact"] > 0.4 > desktops["compact"]
    results = run(experiment, 4, lambda attributes, arm: by_device(attributes, arm % 3), first=2)
    assert not results.health


def test_a_value_that_becomes_common_later_gets_a_code_of_its_own():
    def with_tablets(rng, count):
        return [
            one | {"device": "tablet"} if n % 3 else one
            for n, one in enumerate(visitors(rng, count))
        ]

    def chances(attributes, arm):
        is_tablet = attributes["device"] == "tablet"
        return {"purchase": (0.1, 0.1, 0.5)[arm]} if is_tablet else by_device(attributes, arm)

    experiment = open_shop(personalise_by=["device"])
    run(experiment, 1)
    results = run(experiment, 5, chances, first=1, who=with_tablets)
    assert experiment.period.contexts["attributes"][0]["values"] == ["desktop", "phone", "tablet"]
    assert served(experiment, device="tablet")["bold"] > 0.6
    assert not results.health


def test_a_change_in_the_mix_of_units_is_no_fault_but_a_loss_within_one_group_is():
    def mostly_desktops(rng, count):
        return [{"device": "desktop" if n % 20 else "phone", "country": "DE"} for n in range(count)]

    experiment = open_shop()
    run(experiment, 1)
    assert not run(experiment, 2, first=1, who=mostly_desktops, count=3000).health
    lost = Assignment.objects.filter(attributes__device="phone", arm=2)
    Assignment.objects.filter(pk__in=list(lost.values_list("pk", flat=True)[:100])).delete()
    experiment.tallies.all().delete()
    problems = {one.check: one for one in update(experiment, 49).results.health}
    assert problems["context_ratio"].text.startswith("Where device is “phone”, Bold has ")
    assert experiment.snapshot.unhealthy


def test_an_attribute_that_never_arrives_is_named():
    experiment = open_shop(personalise_by=["device", "Country"])
    (problem,) = run(experiment, 1, count=1200).health
    assert (problem.check, problem.serious) == ("idle_attributes", False)
    assert "“Country”" in problem.text


def test_people_who_sign_in_on_one_kind_of_device_are_no_fault_and_erasure_recounts():
    experiment = open_shop(personalise_by=["device"])
    run(experiment, 2)
    phones = Assignment.objects.filter(attributes__device="phone", period=2).order_by("unit")
    units = list(phones.values_list("unit", flat=True))
    for pair in zip(units[:100], units[100:200], strict=True):
        link(*pair)
    erase(units[-1], ACTOR, at(49))
    results = update(experiment, 50).results
    assert "uneven_sign_in" not in {problem.check for problem in results.health}
    assert sum(arm.units for arm in results.arms) == 1800 - 100 - 1


def test_a_fixed_split_stays_even_and_still_finds_the_rule():
    experiment = open_shop(method="fixed", ask_first=True, **ONE_DAY)
    results = run(experiment, 1, count=2000)
    assert np.allclose(experiment.period.contexts["weights"], 1 / 3, atol=1e-6)
    assert results.personalisation.rule == (
        "where device is “phone”, Compact; for everyone else, Classic"
    )
    assert results.saved == 0


def test_frequent_updates_open_ever_fewer_periods():
    experiment = open_shop(cadence="hourly", min_days=30)
    with lifecycle.locked(experiment.pk) as locked:
        for _ in range(FIRST_PERIODS):
            lifecycle.open_period(locked, [1 / 3] * 3, at(200))
    numbers = []
    for hours in 202, 212, 214:
        visit(experiment, hours - 1.5)
        update(experiment, hours)
        numbers.append(Experiment.objects.get().period.number - FIRST_PERIODS)
    assert numbers == [1, 2, 2]


def test_a_quantile_is_compared_within_contexts_too():
    """Phones have the larger baskets whatever their arm, and Compact gets most of them."""
    make_metric("basket", kind="quantile", quantile=0.5, window_hours=1)
    experiment = open_shop(personalise_by=["device"], secondary_metrics=["basket"])
    run(experiment, 1)
    visit(experiment, 25)
    rng = np.random.default_rng(0)
    for device, least in ("phone", 100), ("desktop", 60):
        units = Assignment.objects.filter(attributes__device=device, period=2).order_by("unit")
        units = list(units.values_list("unit", flat=True))
        observe(units, 25.5, "basket", (least + 80 * rng.random(len(units))).tolist())
    classic, compact, _ = update(experiment, 48).results.secondary[0].arms
    assert compact.mean > classic.mean + 20
    assert compact.lift_interval[0] < 0 < compact.lift_interval[1]


def test_combinations_of_factors_can_be_personalised():
    make_metric("purchase", window_hours=1)
    values = {"key": "checkout", "name": "Checkout", "metric": "purchase", **ONE_DAY}
    values |= {"practical_difference": 0.03, "personalise_by": ["device"]}
    values["factors"] = {"image": ["photo", "drawing"], "layout": ["classic", "compact"]}
    experiment = lifecycle.start(editing.create_experiment(values, ACTOR, at(0)).pk, ACTOR, at(0))
    run(experiment, 1, lambda attributes, arm: by_device(attributes, arm % 2), count=3000)
    asks = [AssignRequest("checkout", "new", {"device": one}) for one in ("phone", "desktop")]
    assert [reply.payload["layout"] for reply in assign(asks, 0)] == ["compact", "classic"]
