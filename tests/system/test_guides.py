"""The commands in docs/api.md and docs/files.md, run as they are written."""

import gzip
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import xlsxwriter
from django.core.management import call_command

from experiments.models import Assignment, Observation
from experiments.models.imports import Import
from tests.factories import make_draft
from tests.servers import ROOT, Server


def shell_blocks(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(r"^```sh\n(.*?)^```", text, re.S | re.M)


@pytest.mark.skipif(not shutil.which("curl"), reason="The guide uses curl.")
def test_the_api_guides_first_experiment_counts_its_purchase(tmp_path):
    manyarm = f'manyarm() {{ {shlex.quote(sys.executable)} -P -m manyarm "$@"; }}\n'
    with Server(tmp_path, ("--only", "web")) as server:
        names = {"MANYARM_URL": server.url, "MANYARM_KEY": server.key(), "no_proxy": "127.0.0.1"}
        done = subprocess.run(
            ["sh", "-ec", manyarm + shell_blocks("api.md")[0]],
            env=server.environment | names,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    arms = json.loads(done.stdout.splitlines()[-1])["arms"]
    assert sorted((arm["units"], arm["total"]) for arm in arms) == [(0, 0), (1, 1)]


def test_the_file_guides_commands_analyse_import_and_export(api, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    log = "user_id,variant,converted,revenue,date\n"
    log += "ann,control,0,0,2026-03-03\nbob,green,1,25,2026-03-03\n"
    Path("visitors.csv").write_text(log.replace("ann", "cat").replace("bob", "dan"))
    Path("control.csv").write_text("user_id,converted\nann,0\n")
    Path("green.csv").write_text("user_id,converted\nbob,1\n")
    Path("exposures.csv").write_text(log)
    Path("events.csv.gz").write_bytes(gzip.compress(log.encode()))
    Path("purchases.csv").write_text("user_id,event,timestamp\nbob,purchase,2026-03-03 09:00\n")
    with xlsxwriter.Workbook("daily.xlsx") as book:
        sheet = book.add_worksheet()
        totals = [("variant", "visitors", "conversions"), ("a", 900, 90), ("b", 900, 180)]
        for number, row in enumerate(totals):
            sheet.write_row(number, 0, row)
    make_draft()

    for line in "".join(shell_blocks("files.md")).replace("\\\n", "").splitlines():
        match shlex.split(line, comments=True):
            case ["curl", *_, "--data-binary", file, url]:
                route, body = url.removeprefix("$MANYARM_URL"), Path(file[1:]).read_bytes()
                assert api.post(route, body, "text/csv").status_code == 202
            case ["manyarm", "undo_import", _]:
                call_command("undo_import", Import.objects.get(name="visitors.csv").pk)
            case ["manyarm", *arguments]:
                if "checkout.zip" in arguments:
                    call_command("export", "checkout", "bundle", "-o", "checkout.zip")
                call_command(*arguments)
            case words:
                assert not words

    assert "Ship b" in capsys.readouterr().out
    assert Import.objects.filter(state="done").count() == 4
    assert Import.objects.get(name="visitors.csv").state == "undone"
    assert (Assignment.objects.count(), Observation.objects.count()) == (2, 1)
    assert re.search(r"^bob,green,.*,closed,1", Path("outcomes.csv").read_text("utf-8"), re.M)


@pytest.mark.skipif(not shutil.which("curl"), reason="The guide uses curl.")
def test_the_always_on_guide_swaps_an_arm(tmp_path):
    with Server(tmp_path, ("--only", "web")) as server:
        names = {"MANYARM_URL": server.url, "MANYARM_KEY": server.key(), "no_proxy": "127.0.0.1"}
        script = ["sh", "-ec", shell_blocks("always-on.md")[0]]
        subprocess.run(script, env=server.environment | names, capture_output=True, check=True)
        found = server.api("experiments/carousel", method="GET")
    assert (found["weights"], found["retired_arms"]) == ({"boots": 0.5, "coats": 0.5}, ["hats"])


@pytest.mark.skipif(not shutil.which("curl"), reason="The guide uses curl.")
def test_the_headline_guide_starts_a_test_and_counts_its_click(tmp_path):
    with Server(tmp_path, ("--only", "web")) as server:
        names = {"MANYARM_URL": server.url, "MANYARM_KEY": server.key(), "no_proxy": "127.0.0.1"}
        script = ["sh", "-ec", shell_blocks("headline-tests.md")[0]]
        subprocess.run(script, env=server.environment | names, capture_output=True, check=True)
        server.command("recompute")
        arms = server.api("experiments/story-4711/results", method="GET")["arms"]
    assert sorted((arm["units"], arm["total"]) for arm in arms) == [(0, 0), (1, 1)]
