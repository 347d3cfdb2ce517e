"""What the statistical benchmarks share: their options and their tables."""

import argparse
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

Rows = Iterable[Sequence[str]]
Table = Callable[[np.random.Generator, int, Path | None], Rows]


def run(description: str | None, tables: Mapping[str, Table]) -> None:
    """Print the chosen tables as Markdown. A table yields its header, then its rows."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", choices=list(tables), action="append", help="a table to print")
    parser.add_argument("--runs", type=int, default=1_000)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--upworthy", type=Path, help="the Upworthy archive's CSV, a row an arm")
    options = parser.parse_args()
    for name in options.only or tables:
        print(f"\n{name}\n")
        rows = tables[name](np.random.default_rng(options.seed), options.runs, options.upworthy)
        for index, row in enumerate(rows):
            print(f"| {' | '.join(row)} |", flush=True)
            if index == 0:
                print("| --- " * len(row) + "|")


def percent(flags: np.ndarray) -> str:
    return f"{flags.mean():.1%}"
