"""Each real database: its types, its changes, its errors, and what a query may not do."""

import sys
from datetime import UTC, datetime

import pytest

from experiments.durations import DAY_US, SECOND_US
from experiments.models.fields import to_microseconds
from experiments.transfer.sources.trial import try_source
from tests.mariadb import MariaDB
from tests.postgres import Postgres
from tests.servers import free_port
from tests.sources.shops import NOW, ORDERS, WITHOUT_IDS, Shop, counts, make_source, pull, stored

UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"
SERVERS = {"postgresql": Postgres, "mysql": MariaDB}
postgresql = pytest.param("postgresql", marks=pytest.mark.warehouse)
mysql = pytest.param("mysql", marks=pytest.mark.warehouse)


@pytest.fixture(scope="module")
def servers(request):
    started = {}

    def url_of(name):
        if name not in started:
            started[name] = server = SERVERS[name]().__enter__()
            request.addfinalizer(server.__exit__)
        return started[name].url

    return url_of


@pytest.fixture(params=["sqlite", "duckdb", postgresql, mysql])
def shop(request, servers, connect, tmp_path):
    name = request.param
    connect(url := servers(name) if name in SERVERS else f"{name}:///{tmp_path}/shop.db")
    return Shop(url).reset()


@pytest.mark.parametrize("query", [ORDERS, WITHOUT_IDS], ids=["ids", "no ids"])
def test_totals_follow_the_table(shop, query):
    shop.add((1, "ann", 600, 10.5), (2, "bob", 50, 20), (3, "bob", 50, 20), (4, "çé", 1, 0))
    source = make_source(query)
    assert counts(pull(source)) == (4, 0, 0)
    assert stored() == shop.totals()
    assert counts(pull(source, 1)) == (0, 0, 0)

    shop.add((5, 'dee, "d"', -1, 7), (6, "late", 100, 8), (7, "bob", 50, 20))
    shop.run("UPDATE orders SET total = 25.25 WHERE id = 2")
    shop.run("DELETE FROM orders WHERE id = 4")
    assert counts(pull(source, 2)) == ((3, 1, 1) if query == ORDERS else (3, 0, 1))
    assert stored() == shop.totals()


def test_queries_as_people_type_them(shop):
    shop.add((1, "ann", 2, 10))
    queries = [
        f"{ORDERS} ORDER BY placed DESC; -- that's all;\n",
        f"-- Orders; ann's too\nWITH paid AS ({ORDERS}) /* a; b */ SELECT * FROM paid;;",
        f"{ORDERS} WHERE customer NOT LIKE '%; :it''s' AND placed >= '{{{{ since }}}}';",
    ]
    for number, query in enumerate(queries):
        source = make_source(query.replace("purchase", f"event{number}"), f"source{number}")
        assert counts(pull(source)) == (1, 0, 0)


TYPED = {
    "sqlite": ("42", f"'{UUID}'", "'2026-03-11 09:30:00'", "'2026-03-11T11:30:00+02:00'"),
    "duckdb": (
        "42::hugeint",
        f"'{UUID}'::uuid",
        "timestamp '2026-03-11 09:30:00'",
        "timestamptz '2026-03-11 11:30:00+02'",
    ),
    "mysql": (
        "CAST(42 AS decimal(10, 2))",
        f"UNHEX('{UUID.replace('-', '')}')",
        "timestamp '2026-03-11 09:30:00'",
        None,
    ),
}
TYPED["postgresql"] = ("42::numeric(9, 2)", *TYPED["duckdb"][1:])


def test_types_and_upper_case_names(shop):
    number, uuid, naive, zoned = TYPED[shop.name]
    date = "'2026-03-11'" if shop.name == "sqlite" else "date '2026-03-11'"
    cases = {"naive": (number, naive, "CAST(12.5 AS decimal(9, 3))"), "date": (uuid, date, "NULL")}
    if zoned:
        cases["zoned"] = ("'50% :off'", zoned, "1e3")
    for event, (unit, time, value) in cases.items():
        query = f"""SELECT {unit} AS "UNIT", '{event}' AS "Event", {time} AS "TIME",
            {value} AS "VALUE", NULL AS "ID", 'web' AS "CHANNEL" -- a remark"""
        assert counts(pull(make_source(query, event, time_zone="Asia/Tokyo"))) == (1, 0, 0)

    def at(*time):
        return to_microseconds(datetime(2026, 3, *time, tzinfo=UTC))

    assert (
        stored("event", "unit", "occurred_us", "precision_us", "value", "key")
        == [
            ("date", UUID, at(10, 15), DAY_US, None, None),
            ("naive", "42", at(11, 0, 30), SECOND_US, 12.5, None),
            ("zoned", "50% :off", at(11, 9, 30), SECOND_US, 1000, None),
        ][: len(cases)]
    )
    assert stored("properties") == [({"CHANNEL": "web"},)] * len(cases)


def test_the_databases_own_error_is_shown(shop):
    source = make_source(ORDERS.replace("total", "totl"))
    assert "totl" in pull(source).error
    assert "totl" in try_source(source, NOW).error


SLOW = {
    "postgresql": "(SELECT 1 FROM pg_sleep(20))",
    "mysql": "(SELECT COUNT(*) FROM seq_1_to_99999999999 WHERE seq % 7 = 9)",
    "duckdb": "(SELECT max(hash(range)) FROM range(99999999999))",
    "sqlite": "(WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n)",
}


def test_a_query_has_a_time_limit(shop):
    shop.add((1, "ann", 1, 10))
    source = make_source(ORDERS.replace("total", SLOW[shop.name]), time_limit_seconds=1)
    assert "time limit of 1 s" in pull(source).error


@pytest.mark.parametrize("shop", [postgresql, mysql], indirect=True)
def test_a_function_that_writes_is_refused(shop):
    shop.add((1, "ann", 1, 10))
    body = {
        "postgresql": "LANGUAGE sql AS 'DELETE FROM orders; SELECT 1'",
        "mysql": "BEGIN DELETE FROM orders; RETURN 1; END",
    }
    shop.run(f"CREATE FUNCTION wipe() RETURNS integer {body[shop.name]}")
    source = make_source("SELECT wipe() AS unit, 'purchase' AS event, now() AS time")
    assert "read only" in pull(source).error.lower().replace("-", " ")
    assert shop.totals() == [("ann", 10)]


def test_duckdb_reads_the_parquet_files_that_a_query_names_and_no_other(connect, tmp_path):
    maker = Shop(f"duckdb:///{tmp_path}/shop.db").reset()
    maker.add((1, "ann", 1, 10), (2, "bob", 2, 20))
    for id in (1, 2):
        maker.run(f"COPY (SELECT * FROM orders WHERE id = {id}) TO '{tmp_path}/{id}.parquet'")
    maker.run(f"CREATE VIEW files AS SELECT * FROM '{tmp_path}/*.parquet'")
    connect("duckdb:///:memory:")
    source = make_source(ORDERS.replace("orders", f"read_parquet('{tmp_path}/*.parquet')"))
    assert counts(pull(source)) == (2, 0, 0)
    assert stored() == maker.totals()
    connect(maker.url)
    assert try_source(make_source(ORDERS.replace("orders", "files"), "view"), NOW).read_rows == 2

    (tmp_path / "private").write_text("hidden")
    query = f"""SELECT content AS unit, 'x' AS event, date '{NOW:%F}' AS time
        FROM read_text('{tmp_path}/private')"""
    prying = make_source(query, "prying")
    assert "Permission" in pull(prying).error
    connect(f"duckdb:///:memory:?folder={tmp_path}")
    assert counts(pull(prying)) == (1, 0, 0)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://reader:s3cret@127.0.0.1:{port}/shop", "refused"),
        ("postgresql://reader@127.0.0.1:{port}/shop?password=s3cret&sslmode=s3cret", "sslmode"),
        ("mysql://reader:s3cret@127.0.0.1:{port}/shop", "refused"),
        ("postgresql://reader:p@s3cret@127.0.0.1:{port}/shop", "percent-encoded"),
        ("postgresql://reader:p@s3cret?x@127.0.0.1:{port}/shop", "percent-encoded"),
        ("postgresql://reader:s3cret/shop", "must look like"),
        ("host=127.0.0.1 password=s3cret", "must look like"),
        ("oracle://reader:s3cret@127.0.0.1:{port}/shop", "must start with"),
    ],
)
def test_no_error_or_log_holds_a_password(connect, caplog, url, cause):
    connect(url.format(port=free_port()))
    error = pull(make_source()).error
    assert cause in error
    assert "failed" in caplog.text
    assert "s3cret" not in error + caplog.text


@pytest.mark.parametrize(
    ("extra", "module"),
    [("mysql", "pymysql"), ("clickhouse", "clickhouse_connect"), ("snowflake", "snowflake")],
)
def test_a_missing_driver_names_its_install_command(connect, monkeypatch, extra, module):
    monkeypatch.setitem(sys.modules, module, None)
    connect(f"{extra}://reader@127.0.0.1:{free_port()}/shop")
    assert pull(make_source()).error.endswith(f"pip install 'manyarm[{extra}]'")
