"""`manyarm pull` from PostgreSQL into PostgreSQL, against a bare COPY of the same rows.

python -m benchmarks.sources [--rows 600000 5000000]
"""

import argparse
import os
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import psycopg

from tests.postgres import Postgres
from tests.servers import scratch_database

from .files import MANYARM, measure

DAYS, LOOK_BACKS = 32, (7, 2)
ORDERS = f"""
    CREATE TABLE orders AS SELECT
        n AS id,
        'u' || (hashint8(n) & 2147483647) % ({{rows}} / 3) AS customer_id,
        now() - interval '{DAYS} days' * (1 - n::float8 / {{rows}}) AS created_at,
        ((hashint8(-n) & 32767) / 100.0)::numeric(10, 2) AS total
    FROM generate_series(1::bigint, {{rows}}) n;
    CREATE INDEX ON orders (created_at);
    ANALYZE orders"""
AS_STORED = """
    COPY (SELECT id, customer_id, 'purchase', total,
        (extract(epoch FROM created_at) * 1e6)::bigint, 1
    FROM orders) TO STDOUT (FORMAT csv)"""
SOURCE = """
from django.utils import timezone
from experiments.admin.sources.starters import STARTERS
from experiments.transfer.sources.editing import create_source
values = {"key": "orders", "connection": "shop", "query": STARTERS["orders"].query}
create_source(values, "benchmark", timezone.now())
"""
TOTALS = "SELECT count(*), sum({}::numeric(20, 2)) FROM {}"


def timed(server: Postgres, name: str, work: Callable[[], float | None]) -> tuple[float, float]:
    """Seconds, and the CPU of the client and the whole server. `work` may give its megabytes."""

    def cpu() -> float:
        processes = [psutil.Process(), psutil.Process(server.pid)]
        processes += processes[1].children()
        return sum(sum(one.cpu_times()[:4]) for one in processes if one.is_running())

    with psycopg.connect(server.url, autocommit=True) as connection:
        connection.execute("CHECKPOINT")
    before, start = cpu(), time.perf_counter()
    megabytes = work()
    seconds = time.perf_counter() - start
    time.sleep(1)  # until the server has counted its ended backends
    used = cpu() - before
    memory = f" {megabytes:6.0f} MB" if megabytes else ""
    print(f"  {name:28} {seconds:7.1f} s {used:7.1f} CPU-s{memory}", flush=True)
    return seconds, used


def bare_copy(url: str, path: Path) -> None:
    columns = "key, unit, event, value, occurred_us, imported_by_id"
    with (
        psycopg.connect(url) as connection,
        path.open("rb") as file,
        connection.cursor().copy(f"COPY bare ({columns}) FROM STDIN (FORMAT csv)") as copy,
    ):
        while block := file.read(2**20):
            copy.write(block)


def compare(server: Postgres, folder: Path, rows: int) -> None:
    print(f"{rows:,} orders over {DAYS} days")
    with (
        scratch_database(server.url) as shop_url,
        scratch_database(server.url) as url,
        psycopg.connect(shop_url, autocommit=True) as shop,
        psycopg.connect(url, autocommit=True) as ours,
    ):
        os.environ.update(DATABASE_URL=url, MANYARM_SOURCE_SHOP=shop_url)
        shop.execute(ORDERS.format(rows=rows))
        with (folder / "rows.csv").open("wb") as file, shop.cursor().copy(AS_STORED) as copy:
            file.writelines(copy)
        measure(*MANYARM, "migrate")
        measure(*MANYARM, "shell", "-c", SOURCE)

        def pull() -> float:
            return measure(*MANYARM, "pull").megabytes

        ours.execute("CREATE TABLE bare (LIKE experiments_observation INCLUDING ALL)")
        bare = timed(server, "bare COPY", lambda: bare_copy(url, folder / "rows.csv"))
        ours.execute("DROP TABLE bare")
        first = timed(server, "first pull", pull)
        print(f"  {'ratio':28} {first[0] / bare[0]:7.2f}   {first[1] / bare[1]:7.2f}")
        ours.execute("VACUUM ANALYZE experiments_observation")  # or it would run during the next
        for days in LOOK_BACKS:
            ours.execute("UPDATE experiments_source SET look_back_days = %s", [days])
            recent = f"id > {rows - rows // DAYS} AND id % 1000"
            shop.execute(f"UPDATE orders SET total = total + 1 WHERE {recent} = {days}")
            shop.execute(f"DELETE FROM orders WHERE {recent} = {days + 10}")
            timed(server, f"next, looking back {days} days", pull)
        standing = "experiments_observation WHERE removal IS NULL"
        found = ours.execute(TOTALS.format("value", standing)).fetchone()
        assert found == shop.execute(TOTALS.format("total", "orders")).fetchone()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[600_000, 5_000_000])
    sizes = parser.parse_args().rows
    with TemporaryDirectory() as folder, Postgres() as server:
        os.environ["MANYARM_DATA_DIR"] = folder
        for rows in sizes:
            compare(server, Path(folder), rows)


if __name__ == "__main__":
    main()
