"""The serving routes against Unleash and a stock DRF view: CPU of server plus database."""

import argparse
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from tests.postgres import Postgres

from .serving import load, peers

BATCH = 1000
ASSIGN = {"experiment": "bench", "unit": "@", "attributes": {"country": "DE"}}


@dataclass(frozen=True)
class Work:
    path: str
    body: Any
    requests: int
    items: int = 1
    stores: bool = True
    ids: str = ""  # another work whose ids this one sends again


WORK = {
    "new": Work("/api/v1/assign", ASSIGN, 10_000),
    "returning": Work("/api/v1/assign", ASSIGN, 10_000, stores=False, ids="new"),
    "link": Work("/api/v1/links", {"anonymous": "before-@", "unit": "@"}, 3000, stores=False),
    "new, linked": Work("/api/v1/assign", ASSIGN, 3000, ids="link"),
    "OFREP": Work(
        "/ofrep/v1/evaluate/flags/bench",
        {"context": {"targetingKey": "@", "country": "DE"}},
        10_000,
    ),
    "assignments": Work(
        "/api/v1/assign/batch",
        {"requests": [ASSIGN | {"unit": f"{n}-@"} for n in range(BATCH)]},
        40,
        BATCH,
    ),
    "observations": Work(
        "/api/v1/observations",
        {
            "observations": [
                {"id": f"{n}-@", "unit": f"{n}-@", "event": "purchase", "value": 19.5}
                for n in range(BATCH)
            ]
        },
        40,
        BATCH,
    ),
}
STOCK_WORK = {
    "new": Work("/api/v1/assign", ASSIGN, 1500),
    "assignments": WORK["assignments"],
    "observations": WORK["observations"],
}
UNLEASH_WORK = {"new": Work("/api/frontend?userId=@&properties[country]=DE", None, 5000, 1, False)}


def measure(peer: peers.Peer, name: str, work: Work, turn: int) -> load.Outcome:
    before = peer.stored() if peer.tables else 0
    prefix, connections = f"{work.ids or name}{turn}", 16 if work.items == 1 else 4
    outcome = load.run(peer, work.path, work.body, work.requests, prefix, connections)
    assert (outcome.successes, outcome.errors) == (work.requests, 0), outcome
    if peer.tables:
        stored = peer.stored() - before
        assert stored == outcome.successes * work.items * work.stores, (name, stored, outcome)
    return outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    cpu, rate, p99 = (defaultdict(list) for _ in range(3))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(Postgres())
        entrants = {("Unleash", "PostgreSQL"): stack.enter_context(peers.unleash(postgres))}
        for database, cluster in (("PostgreSQL", postgres), ("SQLite", None)):
            ours = peers.manyarm(folder / database, cluster)
            entrants["Manyarm", database] = stack.enter_context(ours)[0]
            entrants["stock DRF", database] = stack.enter_context(peers.stock(folder, cluster))
        for turn in range(rounds + 1):  # the first round warms up
            for (who, database), peer in entrants.items():
                jobs = {"Manyarm": WORK, "stock DRF": STOCK_WORK, "Unleash": UNLEASH_WORK}[who]
                for name, work in jobs.items():
                    outcome, items = measure(peer, name, work, turn), work.requests * work.items
                    if turn:
                        cpu[name, who, database].append(outcome.cpu_seconds / items * 1e6)
                        rate[name, who, database].append(items / outcome.seconds)
                        p99[name, who, database].append(outcome.p99_ms)

    print(f"Medians of {rounds} interleaved rounds. Rows stored equalled successes in each.\n")
    print("| work | server | database | CPU µs an item | items a second | p99 ms | CPU ratio |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for name, who, database in sorted(cpu, key=lambda key: list(WORK).index(key[0])):
        key = name, who, database
        against = {
            "stock DRF": (name, "stock DRF", database),
            "Unleash": (name, "Unleash", "PostgreSQL"),
        }
        if name not in STOCK_WORK:
            against = {"a new one": ("new", who, database)}
        ratios = ", ".join(
            f"{median(cpu[key]) / median(cpu[other]):.2f} of {label}"
            for label, other in against.items()
            if who == "Manyarm" and other in cpu
        )
        figures = f"{median(cpu[key]):,.1f} | {median(rate[key]):,.0f} | {median(p99[key]):.1f}"
        print(f"| {name} | {who} | {database} | {figures} | {ratios} |")


if __name__ == "__main__":
    main()
