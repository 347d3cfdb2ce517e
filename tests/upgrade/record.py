"""Have a release store data and answer the questions: `python -m tests.upgrade.record 0.1.0`.

Name `sqlite` or `postgresql` after the release for that one alone.
Data that are there already are kept, and only the answers are recorded anew. This needs the git
history, PostgreSQL's programs and the release's own dependencies. Use the oldest PostgreSQL at
hand: `pg_restore` reads older dumps, but not always newer ones.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.servers import ROOT

from . import stored

RELEASES = {"0.1.0": "0541110"}


def extract(commit, target):
    """Without its tests, which would hide these."""
    command = ["git", "archive", commit, "--", ".", ":!tests"]
    archive = subprocess.run(command, cwd=ROOT, check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x"], cwd=target, input=archive, check=True)


def record(code, folder):
    if not (folder / "known.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with stored.empty_place(code, folder.name) as place:
            known = place.run("store", folder)
        (folder / "known.json").write_text(json.dumps(known) + "\n")
    answers = {
        "installation": stored.open_in_place(code, folder),
        "bundles": stored.open_bundles(code, folder),
    }
    stored.write_answers(folder, answers)


if __name__ == "__main__":
    release, *databases = sys.argv[1:]
    with tempfile.TemporaryDirectory() as checkout:
        extract(RELEASES[release], checkout)
        for database in databases or stored.DATABASES:
            record(Path(checkout), stored.DATA / release / database)
