"""What a personalised assignment costs against a plain one, through each interface.

Both experiments have ten arms, and every unit is new and sends the same five attributes. The
personalised one reads two of them, or all five with 960 contexts. They take turns, and a ratio is
the median over the rounds of that round's CPU times. For an SDK that includes sending the exposure.
Needs wrk, and `npm ci --prefix sdk/js`.
"""

import json
import subprocess
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median

from manyarm_sdk import LocalClient
from tests.servers import Server

from .serving import load

ROUNDS = 11
ARMS = [f"arm-{number}" for number in range(10)]
ATTRIBUTES = {"device": "phone", "country": "DE", "plan": "team", "returning": True, "age": 34}
CODINGS = [
    {"name": "device", "values": ["desktop", "phone", "tablet"], "cuts": []},
    {"name": "country", "values": ["US", "GB", "DE", "FR"], "cuts": []},
    {"name": "plan", "values": ["free", "team", "company"], "cuts": []},
    {"name": "returning", "values": ["false", "true"], "cuts": []},
    {"name": "age", "values": [], "cuts": [30, 50]},
]
EXPERIMENTS = {"plain": 0, "two": 2, "five": 5}
GIVE_WEIGHTS = """
import numpy as np
from django.utils import timezone
from experiments.design import lifecycle
from experiments.models import Experiment
from experiments.serving.context_weights import codes_of, pack_weights
codings = {codings}
table = np.random.default_rng(1).dirichlet(np.ones({arms}), len(codes_of(codings)))
with lifecycle.locked(Experiment.objects.get(key={key!r}).pk) as experiment:
    lifecycle.open_period(experiment, table.mean(0), timezone.now(), pack_weights(codings, table))
"""

Timer = Callable[[str], float]  # From an experiment's key to CPU microseconds for one unit.


def launch(server: Server) -> None:
    """Each interface has experiments of its own, so that an SDK knows every unit to be new."""
    steps = []
    for prefix in ("single", "batch", "python", "node"):
        for name, attributes in EXPERIMENTS.items():
            key, codings = f"{prefix}-{name}", CODINGS[:attributes]
            server.launch(key, ARMS, personalise_by=[coding["name"] for coding in codings])
            if codings:
                steps.append(GIVE_WEIGHTS.format(codings=codings, arms=len(ARMS), key=key))
    server.python("".join(steps))


def http_timer(server: Server, batch: int, requests: int) -> Timer:
    target = load.Target(server.port, f"Bearer {server.key('client')}", [server.process.pid])

    def timer(key: str) -> float:
        asks = [
            {"experiment": key, "unit": f"{n}-@", "attributes": ATTRIBUTES} for n in range(batch)
        ]
        path, body = ("assign/batch", {"requests": asks}) if batch > 1 else ("assign", asks[0])
        outcome = load.run(target, f"/api/v1/{path}", body, requests, uuid.uuid4().hex, 4)
        assert (outcome.successes, outcome.errors) == (requests, 0), outcome
        return outcome.cpu_seconds / (batch * requests) * 1e6

    return timer


def in_turns(prefix: str, timer: Timer) -> dict[str, list[float]]:
    timings = defaultdict(list)
    for _ in range(ROUNDS + 1):
        for name in EXPERIMENTS:
            timings[name].append(timer(f"{prefix}-{name}"))
    return {name: rounds[1:] for name, rounds in timings.items()}  # the first warms up


def time_python(server: Server) -> dict[str, dict[str, list[float]]]:
    calls = defaultdict(list)
    with LocalClient(server.url, server.key(), store={}) as client:
        assert client.refresh()

        def timer(key: str) -> float:
            units = [str(uuid.uuid4()) for _ in range(3_000)]
            delivered = client.delivery.delivered
            thread, process = time.thread_time(), time.process_time()
            for unit in units:
                client.assign(key, unit, ATTRIBUTES)
            calls[key.removeprefix("python-")].append(
                (time.thread_time() - thread) / len(units) * 1e6
            )
            assert client.flush(120)
            assert client.delivery.delivered - delivered == len(units)
            return (time.process_time() - process) / len(units) * 1e6

        whole = in_turns("python", timer)
    return {"": whole, ", the call alone": {name: rounds[1:] for name, rounds in calls.items()}}


def time_node(server: Server) -> dict[str, dict[str, list[float]]]:
    plan = {"url": server.url, "key": server.key(), "names": list(EXPERIMENTS)}
    plan |= {"attributes": ATTRIBUTES, "rounds": ROUNDS, "units": 3_000}
    script = Path(__file__).parent / "node/personalised_assignment.js"
    return json.loads(subprocess.check_output(["node", script], input=json.dumps(plan).encode()))


def print_row(interface: str, timings: dict[str, list[float]]) -> None:
    plain = timings["plain"]
    two, five = (
        median(own / base for own, base in zip(timings[name], plain, strict=True))
        for name in ("two", "five")
    )
    print(f"| {interface} | {median(plain):.1f} | {two:.2f} | {five:.2f} |", flush=True)


def main() -> None:
    print("| interface | plain, CPU µs | by two attributes, of plain | by five, of plain |")
    print("| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder, Server(folder, ("--only", "web")) as server:
        launch(server)
        print_row("POST assign", in_turns("single", http_timer(server, 1, 1_200)))
        print_row("POST assign/batch", in_turns("batch", http_timer(server, 1_000, 8)))
        for language, measure in ("Python", time_python), ("Node", time_node):
            for part, timings in measure(server).items():
                print_row(f"{language} SDK, local{part}", timings)


if __name__ == "__main__":
    main()
