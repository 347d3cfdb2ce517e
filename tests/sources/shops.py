"""A user's own database, with an orders table."""

from datetime import timedelta

from sqlalchemy import NullPool, create_engine, make_url, text

from experiments.models import Observation
from experiments.models.sources import Source
from experiments.transfer.sources import editing, jobs
from experiments.transfer.sources.databases import DATABASES
from tests.factories import ACTOR, LAUNCH

NOW = LAUNCH + timedelta(days=10)
WITHOUT_IDS = (
    "SELECT customer AS unit, 'purchase' AS event, placed AS time, total AS value FROM orders"
)
ORDERS = WITHOUT_IDS.replace("SELECT", "SELECT id,")


class Shop:
    def __init__(self, url):
        self.url, parsed = url, make_url(url)
        driver = DATABASES[parsed.get_backend_name()].driver
        self.engine = create_engine(parsed.set(drivername=driver), poolclass=NullPool)
        self.name = self.engine.dialect.name

    def reset(self):
        self.run("DROP TABLE IF EXISTS orders")
        time = "datetime(6)" if self.name == "mysql" else "timestamp"
        self.run(
            f"CREATE TABLE orders (id integer, customer varchar(300), placed {time}, "
            "total decimal(20, 2))"
        )
        return self

    def run(self, sql, rows=None):
        with self.engine.begin() as connection:
            result = connection.execute(text(sql), rows)
            return result.fetchall() if sql.startswith("SELECT") else None

    def add(self, *orders):
        """Each is (id, customer, hours before NOW, total)."""
        rows = [
            {"id": id, "customer": customer, "placed": ago(hours), "total": total}
            for id, customer, hours, total in orders
        ]
        self.run("INSERT INTO orders VALUES (:id, :customer, :placed, :total)", rows)

    def totals(self):
        return sorted(
            (one, float(total)) for one, total in self.run("SELECT customer, total FROM orders")
        )


def ago(hours):
    return f"{NOW - timedelta(hours=hours):%F %T}"


def make_source(query=ORDERS, key="orders", **values):
    defaults = {"key": key, "connection": "shop", "kind": "observations", "query": query}
    return editing.create_source(defaults | values, ACTOR, LAUNCH)


def pull(source, hours_later=0, watch=lambda pull: None):
    outcome = jobs.pull(source, NOW + timedelta(hours=hours_later), watch)
    if Source.objects.filter(pk=source.pk).exists():
        source.refresh_from_db()
    return outcome


def counts(outcome):
    assert outcome.error == "", outcome.error
    return outcome.new_rows, outcome.changed_rows, outcome.removed_rows


def stored(*fields):
    return sorted(Observation.objects.values_list(*(fields or ("unit", "value"))))
