"""Local assignment against GrowthBook's SDKs, in Python and Node, on a real server.

Needs `npm ci --prefix sdk/js` and `npm ci --prefix benchmarks/node`. Every unit is a new UUID with
two attributes, and the experiment has three arms. Manyarm remembers the unit and queues its
exposure. GrowthBook remembers nothing; its tracking callback, if any, appends to a list.
Contenders take turns, and each figure is the median round's CPU time for one call.
"With delivery" adds the background work of sending the queue.
"""

import json
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from growthbook import Experiment, GrowthBook

from manyarm_sdk import Client, LocalClient, Token
from tests.servers import Server

ROUNDS = 5
UNITS = 10_000
ARMS = ["control", "green", "blue"]
ATTRIBUTES = {"country": "US", "age": 30}
TARGETING = {
    "match": "all",
    "conditions": [
        {"attribute": "country", "operator": "in", "value": ["US", "CA"]},
        {"attribute": "age", "operator": "gte", "value": 18},
    ],
}
CONDITION = {"country": {"$in": ["US", "CA"]}, "age": {"$gte": 18}}
SCENARIOS = {
    "everyone": ({}, {}),
    "targeted": (
        {"targeting": TARGETING, "traffic": 0.9},
        {"condition": CONDITION, "coverage": 0.9},
    ),
}

Timings = dict[str, list[float]]


def time_python(server: Server, key: str, features: dict[str, Any]) -> Timings:
    seen: list[tuple[str, str]] = []

    def on_viewed(experiment: Any, result: Any, user_context: Any) -> None:
        seen.append((experiment.key, result.key))

    shared = GrowthBook(features=features, on_experiment_viewed=on_viewed)
    parsed = shared.get_features()

    def per_user(unit: str) -> object:
        attributes = {"id": unit, **ATTRIBUTES}
        book = GrowthBook(attributes=attributes, features=parsed, on_experiment_viewed=on_viewed)
        return book.get_feature_value(key, "control")

    def reused(unit: str) -> object:
        shared.set_attributes({"id": unit, **ATTRIBUTES})
        return shared.get_feature_value(key, "control")

    bare, inline = GrowthBook(), Experiment(**features[key]["rules"][0])

    def untracked(unit: str) -> object:
        bare.set_attributes({"id": unit, **ATTRIBUTES})
        return bare.run(inline)

    stored = LocalClient(server.url, server.key(), store={})
    carried = LocalClient(server.url, server.key())
    clients = stored, carried
    assert all(client.refresh() for client in clients)
    contenders: dict[str, Callable[[str], object]] = {
        "GrowthBook, an instance for each user": per_user,
        "GrowthBook, one instance reused": reused,
        "GrowthBook, one instance, inline experiment, no tracking": untracked,
        "Manyarm, store": lambda unit: stored.assign(key, unit, ATTRIBUTES),
        "Manyarm, token": lambda unit: carried.assign(key, Token(unit, new=True), ATTRIBUTES),
        "Manyarm, track": lambda unit: stored.track("view", unit, 1),
    }
    timings: Timings = {}
    for _ in range(ROUNDS):
        for name, call in contenders.items():
            units = [str(uuid.uuid4()) for _ in range(UNITS)]
            thread, process = time.thread_time(), time.process_time()
            for unit in units:
                call(unit)
            timings.setdefault(name, []).append((time.thread_time() - thread) / UNITS * 1e6)
            if name.startswith("Manyarm"):
                assert all(client.flush(120) for client in clients)
                spent = (time.process_time() - process) / UNITS * 1e6
                timings.setdefault(f"{name}, with delivery", []).append(spent)
    assert min(len(seen) / 2, carried.delivery.delivered) > 0.85 * ROUNDS * UNITS
    assert stored.delivery.delivered > 1.85 * ROUNDS * UNITS
    assert all(client.close() for client in clients)
    return timings


def time_node(server: Server, key: str, features: dict[str, Any]) -> Timings:
    plan = {"url": server.url, "key": server.key(), "experiment": key, "features": features}
    plan |= {"attributes": ATTRIBUTES, "rounds": ROUNDS, "units": UNITS}
    script = Path(__file__).parent / "node/local_assignment.js"
    return json.loads(subprocess.check_output(["node", script], input=json.dumps(plan).encode()))


def remote_milliseconds(server: Server) -> float:
    server.launch("remote", ARMS)
    waits = []
    with Client(server.url, server.key(), timeout=30) as client:
        for unit in range(500):
            began = time.perf_counter()
            assert client.assign("remote", unit).enrolled
            waits.append(time.perf_counter() - began)
    return median(waits) * 1e3


def main() -> None:
    print("| language | experiment | call | microseconds | GrowthBook's best over this |")
    print("| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder, Server(folder, ("--only", "web")) as server:
        for language, measure in ("Python", time_python), ("Node", time_node):
            for scenario, (ours, theirs) in SCENARIOS.items():
                key = f"{language.lower()}-{scenario}"
                server.launch(key, ARMS, **ours)
                rule = {"key": key, "variations": ARMS, "hashVersion": 2, **theirs}
                timings = measure(server, key, {key: {"defaultValue": "control", "rules": [rule]}})
                best = min(median(rounds) for n, rounds in timings.items() if "GrowthBook" in n)
                for name, rounds in timings.items():
                    ratio = best / median(rounds)
                    against = "" if name.startswith("Manyarm, track") else f"{ratio:.1f}"
                    print(
                        f"| {language} | {scenario} | {name} | {median(rounds):.2f} | {against} |"
                    )
        print(f"\nAsking the server, from Python: {remote_milliseconds(server):.2f} ms (median).")


if __name__ == "__main__":
    main()
