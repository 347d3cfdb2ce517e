"""Sources through the API, the pages and the commands."""

import re
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from experiments.admin.sources.starters import STARTERS
from experiments.models import Activity, Assignment, Observation
from experiments.models.sources import Source
from experiments.transfer.sources import jobs
from experiments.transfer.sources.trial import try_source
from tests.factories import make_draft, make_metric, make_running
from tests.sources.shops import NOW, ORDERS, Shop, make_source, pull, stored
from tests.transfer.importing import fresh, work

NEW = {"key": "orders", "connection": "shop", "kind": "observations", "query": ORDERS}
PAGES = "/admin/experiments/source"


@pytest.fixture(autouse=True)
def _at_now(time_machine):
    time_machine.move_to(NOW)


def enrol(experiment, *units):
    for unit in units:
        Assignment.objects.create(
            experiment=experiment,
            unit=unit,
            arm=0,
            period=1,
            exposed_us=int(NOW.timestamp() - 9000) * 10**6,
        )


def test_a_sources_life_through_the_api(api, shop):
    shop.add((1, "ann", 1, 10))
    assert api.post("/api/v1/sources", NEW).status_code == 201
    trial = api.post("/api/v1/sources/orders/test").json()
    assert trial["rows"] == [["ann", "purchase", "2026-03-12 11:00:00 UTC", 10, "1"]]
    assert stored() == []
    work()
    [source] = api.get("/api/v1/sources").json()["results"]
    assert (source["events"], source["complete_through"]) == (["purchase"], "2026-03-12T11:00:00Z")
    assert (source["last_pull"]["state"], source["last_pull"]["new_rows"]) == ("done", 1)
    assert shop.url not in str(source)

    assert api.patch("/api/v1/sources/orders", {"live": True, "version": 0}).json()["version"] == 1
    assert api.patch("/api/v1/sources/orders", {"live": False, "version": 0}).status_code == 409
    again = api.post("/api/v1/sources/orders/pulls", {"all": True})
    assert (again.status_code, again.json()["complete_through"]) == (202, None)
    work()
    assert len(api.get("/api/v1/sources/orders/pulls").json()["results"]) == 2
    assert api.delete("/api/v1/sources/orders").status_code == 204
    assert api.get("/api/v1/sources/orders").status_code == 404
    assert Activity.objects.filter(text__contains="the source orders").count() == 3


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("connection", {"connection": "postgresql://reader:s3cret@127.0.0.1/shop"}),
        ("query", {"query": "DELETE FROM orders"}),
        ("query", {"query": "SELECT 1) AS a; COMMIT; DELETE FROM orders; SELECT (1"}),
        ("query", {"query": "SELECT " + "1" * 50_000}),
        ("query", {"query": "SELECT '\0'"}),
        ("kind", {"kind": "bundle"}),
        ("key", {"key": "taken"}),
        ("time_zone", {"time_zone": "UTC'"}),
        ("look_back_days", {"look_back_days": 0}),
        ("experiment", {"kind": "assignments"}),
        ("experiment", {"experiment": "nothing"}),
        ("experiment", {"kind": "links", "experiment": "pool"}),
        ("experiment", {"kind": "assignments", "experiment": "pool"}),
    ],
)
def test_a_wrong_value_is_refused_with_its_field(api, shop, field, values):
    make_source(key="taken")
    make_draft("pool", members=["a", "b"])
    response = api.post("/api/v1/sources", NEW | values)
    assert (response.status_code, list(response.json()["fields"])) == (400, [field])
    assert "s3cret" not in response.text


def test_the_form_tests_without_saving_and_then_saves(administrator, shop):
    shop.add((1, "<b>ann", 1, 10), (2, "bob", 1, 10), (3, None, 1, 10))
    enrol(make_running(), "bob")
    form = administrator.get(f"{PAGES}/add/").context["form"]
    values = {name: value for name, value in form.initial.items() if value} | NEW
    values["seen"] = form.seal()
    page = administrator.post(f"{PAGES}/add/", values | {"test": ""}).text
    assert "&lt;b&gt;ann" in page
    assert "<strong>50%</strong> of the newest 2 units" in page
    assert "1 of the newest 3 rows would be left out" in page
    assert not Source.objects.exists()
    assert "Waiting for a worker" in administrator.post(f"{PAGES}/add/", values, follow=True).text


def test_a_manager_sees_how_it_stands_and_picks_its_event(manager, shop):
    shop.add((1, "17", 1, 10))
    enrol(make_running(), "user-17")
    source = make_source()
    work()
    page = manager.get(f"{PAGES}/{source.pk}/").text
    assert "Complete through 12 Mar 2026, 11:00" in page
    assert "<code>17</code>, and there like <code>user-17</code>" in page
    link = re.search(r'href="([^"]+)">New metric', page)[1]
    assert manager.get(link).context["form"]["event"].value() == "purchase"
    assert "Source orders" not in manager.get("/admin/experiments/import/").text

    shop.run("DROP TABLE orders")
    manager.post(f"{PAGES}/{source.pk}/pull/")
    work()
    assert "no such table: orders" in manager.get(f"{PAGES}/{source.pk}/").text
    assert "Failed" in manager.get(f"{PAGES}/").text


def test_deleting_warns_of_the_experiments_that_read_it(administrator, shop):
    shop.add((1, "ann", 1, 10))
    make_running()
    pull(source := make_source())
    assert "wait for it: “Checkout”" in administrator.get(f"{PAGES}/{source.pk}/delete/").text


def test_with_no_connection_the_page_says_what_to_set(administrator):
    assert "MANYARM_SOURCE_SHOP=" in administrator.get(f"{PAGES}/").text


def run(*arguments):
    output = StringIO()
    call_command(*arguments, stdout=output, stderr=output)
    return output.getvalue()


def test_pull_and_recompute(shop):
    make_metric("revenue", kind="sum", event="purchase")
    enrol(experiment := make_running(metric="revenue"), "ann")
    shop.add((1, "ann", 2, 10))
    make_source()
    assert "orders: Read 1 row: 1 new, 0 changed, 0 removed." in run("pull")
    shop.add((2, "ann", 1, 5))
    run("recompute")
    assert fresh(experiment).snapshot.results.arms[0].total == 15
    shop.run("DROP TABLE orders")
    assert "no such table" in run("recompute")
    with pytest.raises(CommandError, match="failed for orders"):
        run("pull", "orders")
    with pytest.raises(CommandError, match="no source with the key"):
        run("pull", "nothing")
    assert Observation.objects.count() == 2


EXPORTS = """
    CREATE TABLE orders AS SELECT 1 AS id, 'u' AS customer_id, {at} AS created_at, 2.5 AS total;
    CREATE SCHEMA your_source;
    CREATE TABLE your_source.identifies AS SELECT 'm' AS id, 'a' AS anonymous_id, 'u' AS user_id,
        {at} AS received_at, {at} AS timestamp;
    CREATE TABLE your_source.order_completed AS
        SELECT *, 'Order Completed' AS event_text, 2.5 AS revenue FROM your_source.identifies;
    CREATE TABLE your_source.experiment_viewed AS
        SELECT *, 'your-test' AS experiment_id, 'green' AS variation_name
        FROM your_source.identifies;
    CREATE TABLE ga4 AS SELECT '20260312' AS _TABLE_SUFFIX, '20260312' AS event_date,
        'purchase' AS event_name, epoch_us({at}) AS event_timestamp, 'u' AS user_id,
        'a' AS user_pseudo_id, struct_pack(transaction_id := 't', purchase_revenue := 2.5)
        AS ecommerce
"""


@pytest.mark.parametrize("name", STARTERS)
def test_each_starting_query_reads_its_table(connect, tmp_path, name):
    """DuckDB stands in for BigQuery, whose table and one function it spells otherwise."""
    connect(url := f"duckdb:///{tmp_path}/exports.db")
    Shop(url).run(EXPORTS.format(at="timestamp '2026-03-12 09:00:00'"))
    starter = STARTERS[name]
    query = re.sub("`.*`", "ga4", starter.query).replace("TIMESTAMP_MICROS", "make_timestamp")
    experiment = make_draft().key if starter.kind == "assignments" else None
    trial = try_source(make_source(query, kind=starter.kind, experiment=experiment), NOW)
    assert (trial.error, trial.read_rows, trial.bad_rows) == (None, 1, 0)


def test_a_worker_leaves_a_commands_pull_alone_and_a_command_awaits_a_later_one(shop, monkeypatch):
    shop.add((1, "ann", 2, 10))
    source = make_source()
    assert pull(source, watch=lambda first: first.state == "running" and work()).state == "done"

    def overtaken(source, now, watch):
        return perform(source, now, lambda first: perform(source, now))

    perform = jobs.pull
    monkeypatch.setattr(jobs, "pull", overtaken)
    shop.add((2, "bob", 1, 10))
    assert "1 new" in run("pull")


def test_one_recompute_reads_an_old_test_of_another_tool(shop):
    make_metric("revenue", kind="sum", event="purchase")
    draft = make_draft(metric="revenue")
    shop.add((1, "control", 100 * 24, 10), (2, "green", 99 * 24, 20))
    make_source()
    exposures = "SELECT customer AS unit, customer AS arm, placed AS time FROM orders"
    make_source(exposures, "units", kind="assignments", experiment="checkout")
    run("recompute")
    assert [arm.total for arm in fresh(draft).snapshot.results.arms] == [10, 20]
