"""Analysing, importing and exporting files, each as a whole process.

python -m benchmarks.files [--rows 10000000] [--import-rows 200000] [analyze|transfer|refuse]
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
MANYARM = [sys.executable, str(ROOT / "manage.py")]

# Files are made in a child: a process's peak memory includes that of the parent that forked it.
MAKE = """
import sys, numpy as np, polars as pl
path, rows, columns = sys.argv[1], int(sys.argv[2]), sys.argv[3].split(",")
rng = np.random.default_rng(0)
with open(path, "wb") as file:
    for start in range(0, rows, 500_000):
        n = min(500_000, rows - start)
        ids = rng.integers(0, rows // 3, n) if "event" in columns else np.arange(start, start + n)
        seconds = 1_772_323_200 + np.arange(start, start + n) * (28 * 86_400) // rows
        bought = rng.random(n) < 0.05
        moment = pl.from_epoch(pl.Series(seconds))
        pl.select(
            user_id="u" + pl.lit(pl.Series(ids * 2_654_435_761 % 10**12)).cast(pl.String),
            arm=pl.Series(["control", "green", "blue", "red"]).gather(ids % 4),
            date=moment.dt.date(),
            timestamp=moment.dt.strftime("%Y-%m-%d %H:%M:%S"),
            event=pl.lit("purchase"),
            converted=pl.Series(bought.astype(int)),
            revenue=pl.Series((bought * rng.lognormal(3, 1, n)).round(2)),
        ).select(columns).write_csv(file, include_header=not start)
"""
PANDAS = "import sys, pandas as pd; d = pd.read_csv(sys.argv[1], usecols={}); print({})"
SUMS = ".agg(['count', 'sum', 'var'])"
# Name: the file's columns, Manyarm's options, and the columns and grouping for pandas.
SHAPES = {
    "a row a unit, 2 columns": (
        "arm,converted",
        "--metric converted",
        ["arm", "converted"],
        f"d.groupby('arm').converted{SUMS}",
    ),
    "a row a unit, by day": (
        "user_id,arm,date,revenue",
        "--metric revenue",
        ["arm", "date", "revenue"],
        f"d.groupby(['date', 'arm']).revenue{SUMS}",
    ),
    "event log, by day": (
        "user_id,arm,date,event,revenue",
        "--metric revenue --unit user_id",
        ["user_id", "arm", "date", "revenue"],
        "d.groupby('user_id', sort=False).agg({'arm': 'first', 'date': 'first', 'revenue': 'sum'})"
        f".groupby(['date', 'arm']).revenue{SUMS}",
    ),
}
DRAFT = """
from tests.factories import make_draft
make_draft(arms=("control", "green", "blue", "red"))
"""


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    cpu: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s {self.cpu:6.2f} CPU-s {self.megabytes:6.0f} MB"


def measure(*command: object, fails: bool = False) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, cwd=ROOT
    ) as process:
        assert process.stdout
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if bool(status) != fails:
        raise RuntimeError(output)
    cpu = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - start, cpu, usage.ru_maxrss / 1024, output)


def make(path: Path, rows: int, columns: str) -> Path:
    measure(sys.executable, "-c", MAKE, path, rows, columns)
    return path


def analyze(folder: Path, rows: int, repeats: int) -> None:
    print(f"Analysing {rows:,} rows, start-up included; the best of {repeats}, interleaved")
    for name, (columns, options, used, grouping) in SHAPES.items():
        path = make(folder / "analyze.csv", rows, columns)
        ours = [*MANYARM, "analyze", path, "--arm", "arm", "--json", *options.split()]
        theirs = [sys.executable, "-c", PANDAS.format(used, grouping), path]
        runs = [(measure(*ours), measure(*theirs)) for _ in range(repeats)]
        manyarm, pandas = map(min, zip(*runs, strict=True))
        units = sum(arm["units"] for arm in json.loads(manyarm.output)["arms"])
        print(f"{name}: {units:,} units\n  Manyarm {manyarm}\n  pandas  {pandas}")
        print(
            f"  ratio   {manyarm.seconds / pandas.seconds:6.2f}   {manyarm.cpu / pandas.cpu:6.2f}"
        )
    path = make(folder / "small.csv", 15_000, "arm,date,converted")
    small = [*MANYARM, "analyze", path, "--arm", "arm", "--metric", "converted"]
    print(f"15,000 rows\n  Manyarm {min(measure(*small) for _ in range(3))}")


def transfer(folder: Path, most: int) -> None:
    for rows in (most // 4, most):
        print(f"Moving {rows:,} rows")
        os.environ["MANYARM_DATA_DIR"] = str(folder / f"data{rows}")
        os.environ.pop("DATABASE_URL", None)
        measure(*MANYARM, "migrate")
        measure(*MANYARM, "shell", "-c", DRAFT)
        path = make(folder / "rows.csv", rows, "user_id,arm,timestamp,revenue")
        steps: dict[str, list[object]] = {
            "import assignments": ["import_file", path, "--experiment", "checkout"],
            "import observations": ["import_file", path, "--event-name", "purchase"],
            **{
                f"export {kind}": ["export", "checkout", kind, "-o", os.devnull]
                for kind in ("assignments", "outcomes", "bundle")
            },
        }
        for name, arguments in steps.items():
            print(f"  {name:20} {measure(*MANYARM, *arguments)}")


def refuse(folder: Path) -> None:
    print("Refusing")
    with (folder / "large.csv").open("wb") as file:
        file.truncate(3 * 2**30)
    (folder / "bomb.gz").write_bytes(gzip.compress(b"a,1\n" * 2**22) * 2**10)
    for name, path in {"3 GB of text": "large.csv", "16 GB, gzipped": "bomb.gz"}.items():
        command = [*MANYARM, "analyze", folder / path, "--arm", "a", "--metric", "1"]
        cost = measure(*command, fails=True)
        assert "limit" in cost.output, cost.output
        print(f"  {name:20} {cost}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["analyze", "transfer", "refuse"])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--import-rows", type=int, default=200_000)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        # Both sides run from cached bytecode, as an installed package does.
        os.environ["PYTHONPYCACHEPREFIX"] = f"{name}/bytecode"
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        measure(sys.executable, "-c", "import pandas")
        measure(*MANYARM, "analyze", "--help")
        if options.part in (None, "analyze"):
            analyze(Path(name), options.rows, options.repeats)
        if options.part in (None, "transfer"):
            transfer(Path(name), options.import_rows)
        if options.part in (None, "refuse"):
            refuse(Path(name))


if __name__ == "__main__":
    main()
