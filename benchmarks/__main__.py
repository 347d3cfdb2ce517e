"""Run the benchmarks one after another. Each starts what it needs, on loopback."""

import argparse
import subprocess
import sys

from tests.postgres import Postgres
from tests.servers import ROOT

NAMES = (
    *("assigning", "contention", "installation", "updates", "local_assignment"),
    *("pages", "reports", "files", "sources", "review_speed", "trust", "segment_harm", "accounts"),
    *("changing_effects", "personalising", "experiment_cost", "error_rates", "factors"),
    *("headline_cost", "long_history", "kind_errors", "minutely_load", "personalised_assignment"),
    *("always_on", "always_on_history"),
)


def run(name: str, *arguments: str) -> None:
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], cwd=ROOT, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=NAMES, help="run only this one")
    chosen = parser.parse_args().name
    for name in [chosen] if chosen else NAMES:
        if name in ("local_assignment", "personalised_assignment"):
            for folder in ("sdk/js", "benchmarks/node"):
                subprocess.run(["npm", "ci", "--silent"], cwd=ROOT / folder, check=True)
        if name == "updates":
            run(name, "--scale", "1")
            with Postgres() as postgres:
                run(name, "--scale", "1", "--postgres", postgres.url)
        else:
            run(name)


if __name__ == "__main__":
    main()
