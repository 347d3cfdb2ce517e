import os
import subprocess
import sys
from pathlib import Path

import pytest

MANAGE = Path(__file__).parents[2] / "manage.py"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["import_file", "events.csv"], "Imported 1 new row."),
        (["export", "checkout", "results"], "There is no experiment “checkout”."),
        (["changepassword", "ada"], "user 'ada' does not exist"),
        (["backup", "."], "This database is empty."),
    ],
)
def test_a_command_that_is_the_first_ever_run_finds_what_it_needs(tmp_path, arguments, expected):
    (tmp_path / "events.csv").write_text("unit,event,time\na,buy,2026-03-03\n")
    kept = {name: os.environ[name] for name in ("PATH", "HOME")}
    done = subprocess.run(
        [sys.executable, MANAGE, *arguments],
        env=kept | {"MANYARM_DATA_DIR": str(tmp_path / "data")},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert expected in done.stdout + done.stderr
