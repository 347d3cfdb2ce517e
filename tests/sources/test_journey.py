"""The manual's first example in a browser, with a real server, worker and PostgreSQL."""

import re

import psycopg
import pytest

from tests.admin.browsing import serious_violations, sign_in, watched_page
from tests.postgres import Postgres
from tests.servers import ROOT, Server

pytestmark = pytest.mark.browser

TABLE = """
    CREATE TABLE orders (
        id bigserial, customer_id integer, created_at timestamptz, total numeric(10, 2)
    );
    INSERT INTO orders (customer_id, created_at, total)
        SELECT n % 50, now() - n * interval '1 hour', n / 4.0 FROM generate_series(1, 600) n"""
MANY = """
    INSERT INTO orders (customer_id, created_at, total)
    SELECT n % 40, now(), 1 FROM generate_series(1, 5000) n"""
CHANGES = """
    UPDATE orders SET total = 2.5 WHERE id % 1000 = 0;
    DELETE FROM orders WHERE id % 1000 = 1 AND total = 1;
    INSERT INTO orders (customer_id, created_at, total) VALUES (1, now() - interval '2 days', 9)"""
KILLED_HALFWAY = """
import os, signal
from django.utils import timezone
from experiments.models.sources import Source
from experiments.transfer.sources.jobs import pull
def die(so_far):
    if so_far.new_rows:
        os.kill(os.getpid(), signal.SIGKILL)
pull(Source.objects.get(), timezone.now(), die)"""
STORED = """
from django.db.models import Count, Sum
from experiments.models import Observation
print(*Observation.objects.aggregate(count=Count("*"), sum=Sum("value")).values())"""


def add_source_and_metric(page, shown):
    page.get_by_role("link", name="Sources").click()
    page.get_by_role("link", name="New source").click()
    manual = (ROOT / "docs/sources.md").read_text(encoding="utf-8")
    query = re.search(r"```sql\n(.*?)```", manual, re.DOTALL)[1]
    assert page.get_by_label("Query", exact=True).input_value().split() == query.split()
    page.get_by_label("Name").fill("orders")
    page.get_by_label("Rows are there as soon as they happen").check()
    page.get_by_role("button", name="Test").click()
    page.get_by_role("heading", name="The query works").wait_for()
    shown("tested")
    page.get_by_role("button", name="Save and pull").click()
    page.get_by_role("heading", name="Complete through").wait_for()
    shown("pulled")
    page.get_by_role("link", name="New metric").click()
    page.get_by_label("Name", exact=True).fill("Revenue")
    page.get_by_label("Measure", exact=True).select_option("sum")
    page.get_by_role("button", name="Save").click()
    page.get_by_text("Saved Revenue").wait_for()


def test_an_orders_table_becomes_a_revenue_metric(browser, tmp_path):
    with (
        Postgres() as postgres,
        psycopg.connect(postgres.url, autocommit=True) as shop,
        Server(tmp_path, MANYARM_SOURCE_SHOP=postgres.url, DATABASE_URL="") as server,
        watched_page(browser, server.url) as page,
    ):

        def shown(name):
            assert serious_violations(page) == [], name

        shop.execute(TABLE)
        sign_in(page, "admin", server.password)
        add_source_and_metric(page, shown)

        arms = [{"key": "control"}, {"key": "green"}]
        definition = {"key": "checkout", "name": "Checkout", "metric": "revenue", "arms": arms}
        server.api("experiments", definition | {"practical_difference": 1})
        server.api("experiments/checkout/start")
        for unit in range(40):
            server.api("assign", {"experiment": "checkout", "unit": unit})
        shop.execute(MANY)
        assert server.command("shell", "-c", KILLED_HALFWAY, check=False).returncode == -9
        shop.execute(CHANGES)
        server.command("recompute")

        count, total = shop.execute("SELECT count(*), sum(total)::float FROM orders").fetchone()
        assert server.python(STORED) == f"{count} {total}"
        results = server.api("experiments/checkout/results", method="GET")
        [total] = shop.execute("SELECT sum(total) FROM orders WHERE id BETWEEN 601 AND 5600")
        assert sum(arm["total"] for arm in results["arms"]) == float(total[0])
        pulls = server.api("sources/orders/pulls", method="GET")["results"]
        assert [pull["new_rows"] for pull in pulls if pull["state"] == "cut_short"] == [2_000]
