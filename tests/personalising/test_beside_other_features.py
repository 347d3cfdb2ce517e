"""Personalising beside reports, erasure, retirement, local evaluation and the timeline."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
from django.urls import reverse

from experiments.design import lifecycle
from experiments.events.erasure import erase
from experiments.models import Assignment
from experiments.reports.content import for_outsiders
from experiments.reports.digests import current_digest
from experiments.reports.sharing import create_share_link, url_of
from experiments.serving.local_assignments import record_exposures
from experiments.stats.results import HealthProblem
from tests.factories import ACTOR, make_metric
from tests.metrics.rows import at, observe, update, us
from tests.personalising.shop import ONE_DAY, RATES, open_shop, run, served, visit, visitors
from tests.personalising.test_shipping import URL, headline

pytestmark = pytest.mark.django_db


def with_plans(rng, count):
    """Phones have the plan 2, and everyone works for one of two companies."""
    return [
        {"plan": 2 if one["device"] == "phone" else 1, "company": ("Acme", "Globex")[number % 2]}
        for number, one in enumerate(visitors(rng, count))
    ]


def by_plan(attributes, arm):
    return {"purchase": RATES["phone" if attributes["plan"] == 2 else "desktop"][arm]}


@pytest.fixture
def decided():
    experiment = open_shop(personalise_by=["plan", "company"], ask_first=True, **ONE_DAY)
    assert run(experiment, 1, by_plan, count=2000, who=with_plans).verdict.kind == "rule"
    return experiment


def test_outsiders_read_no_id_from_a_rule_and_no_value_that_it_does_not_name(decided, client):
    conditions = [
        {"attribute": "email", "operator": "equals", "value": "ann@example.com"},
        {"attribute": "id", "operator": "in", "value": [90210, 90211]},
        {"attribute": "plan", "operator": "in", "value": [2]},
    ]
    lines = [{"when": {"match": "any", "conditions": conditions}, "arm": "bold"}]
    lifecycle.ship(decided.pk, None, ACTOR, at(25), lines)
    link = create_share_link(decided, 365, "", ACTOR, at(24 * 365))
    report = msgspec.json.encode(current_digest(decided, at(26))).decode()
    for text in client.get(url_of(link)).text, report:
        assert "email is a given value or id is one of the 2 values listed or plan is 2" in text
        assert not any(word in text for word in ("ann@", "90210, ", " 90211", "Acme", "Globex"))

    text = "Where company is “Acme”, Bold has 3 units"
    problem = HealthProblem(check="context_ratio", title="", text=text, serious=True)
    results = decided.snapshot.results
    assert "Acme" not in for_outsiders(replace(results, health=(problem,))).health[0].text


def test_erasing_the_user_2_leaves_the_rule_for_plan_2_whole(api, decided):
    for unit in "1", "2":
        erase(unit, ACTOR, at(25))
    api.post(f"{URL}/stop")
    assert served(decided, 1, plan=2)["compact"] == served(decided, 1, plan=1)["classic"] == 1
    assert headline(api, decided)[0] == "Personalised"


def test_a_rule_is_no_longer_advised_once_one_of_its_arms_is_retired(api, decided):
    lifecycle.retire(decided.pk, "compact", "", ACTOR, at(25))
    assert headline(api, decided) == (
        "No verdict",
        "Compact was retired after the verdict that chose it.",
    )


def test_a_reported_unit_keeps_its_context_though_its_other_attributes_cannot_be_stored():
    open_shop()
    attributes = {"device": "phone", "country": "\0", "basket": "x" * 100_000}
    exposure = {"experiment": "checkout", "unit": "ann", "arm": "compact", "period": 1}
    assert record_exposures([exposure | {"attributes": attributes}], us(1)).accepted == 1
    assert Assignment.objects.get().attributes == {"device": "phone"}


def test_the_timeline_shows_no_plain_averages(decided, viewer):
    page = viewer.get(reverse("admin:experiment_timeline", args=[decided.pk])).text
    assert "Chance of being the best single arm" in page
    assert decided.metric.name not in page.partition("<thead>")[2]


def test_a_group_is_given_no_lift_in_the_quantile_of_all_units(viewer):
    make_metric("wait", kind="quantile", quantile=0.5, window_hours=1)
    experiment = open_shop(metric="wait", personalise_by=["device"], **ONE_DAY)
    visit(experiment, 1, lambda attributes, arm: {}, count=1500)
    units = Assignment.objects.order_by("unit").values_list("unit", "arm", "attributes")
    rng = np.random.default_rng(0)
    values = [
        rng.normal(50 + 5 * (arm == (attributes["device"] == "phone")), 5)
        for _, arm, attributes in units
    ]
    observe([unit for unit, _, _ in units], 1.5, "wait", values)
    groups = update(experiment, 24).results.personalisation.groups
    assert {(group.arm, group.relative_lift) for group in groups} == {
        ("classic", None),
        ("compact", None),
    }
    page = viewer.get(reverse("admin:experiment_results", args=[experiment.pk])).text
    assert "chosen for the quantile of all units together" in page
