import json
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from experiments.access.roles import VIEWER
from experiments.metrics.editing import describe_metric
from experiments.models import ApiKey, ExclusionGroup, Metric, Tag
from tests.admin.people import signed_in, url
from tests.conftest import Api
from tests.design.filling import MARKUP, Form, enrol, observe, text_of
from tests.factories import LAUNCH, make_draft, make_key, make_metric, make_running


def test_a_metric_takes_filters_a_delay_and_a_direction(manager):
    filters = [{"attribute": "total", "operator": "gte", "value": 5}]
    wanted = {"kind": "sum", "event": "refund", "delay_hours": 168, "higher_is_better": False}
    form = Form(manager, url("experiments_metric_add"))
    del form.values["cap_outliers"]

    form.save(wanted, name="Late refunds", filters=json.dumps(filters))

    made = describe_metric(Metric.objects.get(key="late-refunds"))
    assert made == made | wanted | {"filters": filters, "cap_outliers": False}


def test_a_ratio_needs_both_parts(manager):
    make_metric("revenue", kind="sum")
    make_metric("orders", kind="count")
    form = Form(manager, url("experiments_metric_add"))
    ratio = {"name": "Order value", "kind": "ratio", "numerator": "revenue", "event": "left over"}

    assert "as the denominator" in form.refused(ratio).text
    form.save(ratio, denominator="orders")

    made = Metric.objects.get(kind="ratio")
    assert (made.numerator.key, made.denominator.key, made.event) == ("revenue", "orders", "")


def test_a_measured_metric_can_only_be_renamed(manager):
    metric = make_metric(filters=[{"attribute": "a", "operator": "equals", "value": ""}])
    make_running()
    form = Form(manager, url("experiments_metric_change", metric.pk))

    form.save(name="Orders", event="other")

    assert "only its name and description can change" in form.text
    assert describe_metric(Metric.objects.get()) == describe_metric(metric) | {"name": "Orders"}


def test_two_editors_of_a_metric_lose_nothing(manager):
    page = url("experiments_metric_change", make_metric().pk)
    first, second = Form(manager, page), Form(manager, page)
    first.save(name="First", window_hours="48")

    again = second.refused(name="Second")

    assert "Their name:First" in again.text
    again.save()
    assert Metric.objects.values_list("name", "window_hours").get() == ("Second", 48)


def test_what_an_experiment_uses_cannot_be_deleted(manager):
    secondary, unused = make_metric("refund"), make_metric("unused")
    Form(manager, url("experiments_exclusiongroup_add")).save(name="Cart page")
    make_draft(secondary_metrics=["refund"], group="cart-page")
    group = ExclusionGroup.objects.get()

    for name, item in (("metric", secondary), ("exclusiongroup", group), ("metric", unused)):
        assert manager.get(url(f"experiments_{name}_delete", item.pk)).status_code == 200
        reply = manager.post(url(f"experiments_{name}_delete", item.pk))
        assert ("The experiment Checkout" in reply.text) is (item != unused)

    assert sorted(Metric.objects.values_list("key", flat=True)) == ["purchase", "refund"]


def test_a_tag_is_renamed_everywhere_but_not_to_a_name_in_use(manager):
    experiment = make_draft(tags=["old", "other"])
    form = Form(manager, url("experiments_tag_change", Tag.objects.get(name="old").pk))

    assert "already exists" in form.refused(name="other").text
    form.save(name="new")

    assert [tag.name for tag in experiment.tags.all()] == ["new", "other"]


@pytest.mark.django_db(transaction=True)
def test_a_key_is_shown_once_given_origins_and_revoked(administrator):
    form = Form(administrator, url("experiments_apikey_add"))
    assert "is not an origin" in form.refused(name="Shop", origins="shop.example.com").text
    secret = re.search(r"ma_client_\w+", form.submit(name="Shop").text)[0]
    key, request = ApiKey.objects.get(), {"experiment": "none", "unit": "u"}

    assert secret not in administrator.get(url("experiments_apikey_changelist")).text
    Form(administrator, url("experiments_apikey_change", key.pk)).save(origins="HTTPS://A.example/")
    assert ApiKey.objects.get().origins == ["https://a.example"]
    administrator.get(url("experiments_apikey_revoke", key.pk))
    assert Api(secret).post("/api/v1/assign", request).status_code == 200
    administrator.post(url("experiments_apikey_revoke", key.pk))
    assert Api(secret).post("/api/v1/assign", request).status_code == 401


def fill(count, name="plain"):
    """An experiment with `count` of everything, and `count` more rows in every list."""
    keys = [f"m{count}-{number}" for number in range(count)]
    for key in keys:
        make_metric(key, name=name, event=name, description=name)
        make_key("client")
        signed_in(VIEWER, key)
        ExclusionGroup.objects.create(key=key, name=name)
    experiment = make_running(
        f"e{count}",
        name=name,
        metric=keys[0],
        arms=[{"key": name + key, "name": name + key, "payload": name} for key in keys],
        guardrails=[{"metric": key, "tolerance": 0.1} for key in keys],
        secondary_metrics=keys,
        tags=[name[:40] + key for key in keys],
        targeting={"conditions": [{"attribute": name, "operator": "equals", "value": name}]},
        group=keys[0],
        baseline=0.1,
        daily_units=10,
    )
    enrol(experiment, [name + key for key in keys], LAUNCH)
    observe(name, [name + key for key in keys], LAUNCH)
    return experiment


def pages(experiment):
    own = ("edit", "duplicate", "launch", "live", "plan")
    lists = ("experiments_metric", "experiments_tag", "experiments_exclusiongroup")
    return {
        "new": url("experiments_experiment_add"),
        **{name: url(f"experiment_{name}", experiment.pk) for name in own},
        **{name: url(f"{name}_changelist") for name in (*lists, "experiments_apikey", "auth_user")},
        "metric": url("experiments_metric_change", experiment.metric_id),
    }


def test_markup_in_names_is_escaped_on_every_page(administrator):
    responses = [administrator.get(path) for path in pages(fill(2, MARKUP)).values()]

    assert not [one.request["PATH_INFO"] for one in responses if "<img src=x" in one.text]
    assert sum("<img src=x" in text_of(one) for one in responses) == 9


QUERIES = {
    **{"new": 8, "edit": 15, "duplicate": 16, "launch": 16, "live": 15, "plan": 6, "metric": 8},
    **{"experiments_metric": 6, "experiments_tag": 6, "experiments_exclusiongroup": 7},
    **{"experiments_apikey": 6, "auth_user": 7},
}


@pytest.mark.parametrize("count", [2, 8])
def test_query_counts_do_not_grow_with_the_data(administrator, count):
    counts = {}
    for name, path in pages(fill(count)).items():
        with CaptureQueriesContext(connection) as queries:
            assert administrator.get(path).status_code == 200
        counts[name] = len(queries)

    assert counts == QUERIES
