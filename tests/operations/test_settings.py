import os
import re
import runpy
import subprocess
import sys

import pytest
from django.core.exceptions import ImproperlyConfigured

from manyarm.settings import environment, spelling
from tests.servers import ROOT

SSO = {
    "MANYARM_OIDC_ISSUER": "https://id.example.com",
    "MANYARM_OIDC_CLIENT_ID": "manyarm",
    "MANYARM_OIDC_CLIENT_SECRET": "hunter2",
}
TOPICS = sorted((ROOT / "platform/manyarm/settings").glob("[a-z]*.py"))


def load(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for topic in TOPICS:
        runpy.run_path(str(topic), run_name=f"manyarm.settings.{topic.stem}")


def manyarm(folder, *arguments, **variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("MANYARM_")}
    ours = {
        "MANYARM_DATA_DIR": str(folder),
        "DJANGO_SETTINGS_MODULE": "manyarm.settings",
        "PYTHONPATH": str(ROOT / "platform"),
    }
    command = [sys.executable, ROOT / "manage.py", *arguments]
    return subprocess.run(command, env=inherited | ours | variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("variables", "hint"),
    [
        ({"DATABASE_URL": "mysql://me:hunter2@db/manyarm"}, "postgres://"),
        ({"DATABASE_URL": "postgres://me:hunter2@db:port/manyarm"}, "DATABASE_URL"),
        ({"DATABASE_URL": "postgres://me:hunter2/x@db/manyarm"}, "DATABASE_URL"),
        ({"CELERY_BROKER_URL": "cache:6379"}, "redis://"),
        ({"EMAIL_URL": "me:hunter2@mail"}, "smtp://"),
        ({"MANYARM_URL": "manyarm.example.com"}, "https://manyarm"),
        ({"MANYARM_URL": "https://example.com/manyarm"}, "no path"),
        ({"MANYARM_SECRET_KEY": "hunter2"}, "openssl rand"),
        ({"MANYARM_TIME_ZONE": "Paris"}, "Europe/Paris"),
        ({"MANYARM_UPDATE_HOUR": "24"}, "0 to 23"),
        ({"MANYARM_RETENTION_DAYS": "7"}, "30 or more"),
        ({"MANYARM_RETENTION_DAY": "90"}, "Did you mean MANYARM_RETENTION_DAYS"),
        ({"MANYARM_DATABASE_URL": "postgres://db"}, "Did you mean DATABASE_URL"),
        ({"MANYARM_LOG_FORMAT": "xml"}, "json or text"),
        ({"MANYARM_LOG_LEVEL": "loud"}, "info, warning or error"),
        (SSO, "Set MANYARM_OIDC_DOMAINS"),
        (SSO | {"MANYARM_OIDC_DOMAINS": "*", "MANYARM_OIDC_ISSUER": "http://id"}, "https://"),
    ],
)
def test_a_wrong_setting_is_refused_with_a_hint_and_no_password(monkeypatch, variables, hint):
    with pytest.raises(ImproperlyConfigured, match=hint) as caught:
        load(monkeypatch, variables)
    assert "hunter2" not in str(caught.value)


def test_other_programs_variables_are_let_be(monkeypatch):
    names = ("MANYARM_PORT", "MANYARM_SERVICE_HOST", "MANYARM_KEY", "MANYARM_CLIENT_KEY")
    load(monkeypatch, dict.fromkeys((*names, "MANYARM_SERVER_KEY", "MANYARM_API_URL"), "x"))


def test_a_wrong_setting_stops_a_command_with_one_line(tmp_path):
    done = manyarm(tmp_path, "serve", MANYARM_UPDATE_HOUR="noon")
    assert done.returncode == 1
    assert re.fullmatch(r"manyarm: MANYARM_UPDATE_HOUR is 'noon'\. Set .*\n", done.stderr)


def test_the_deployment_check_is_clean_behind_tls(tmp_path):
    check = ("check", "--deploy", "--fail-level", "WARNING")
    done = manyarm(tmp_path, *check, MANYARM_URL="https://manyarm.example.com")
    assert done.returncode == 0, done.stderr


def test_every_setting_is_in_the_manual_and_known_to_the_spelling_check():
    source = "".join(path.read_text() for path in (ROOT / "platform").rglob("*.py"))
    read = set(re.findall(r'(?:env\.\w+|whole_number|environ\.get)\(\s*"([A-Z_]+)"', source))
    table = set(re.findall(r"^\| `([A-Z_]+)`", (ROOT / "docs/operations.md").read_text(), re.M))
    known = {*(f"MANYARM_{name}" for name in spelling._KNOWN), *spelling._UNPREFIXED}
    assert read - {"XDG_DATA_HOME"} == table == known


@pytest.mark.parametrize("value", ["$HOME", "$$9x" * 12, "\\$a", "$MANYARM_SECRET_KEY"])
def test_a_value_is_taken_as_typed(monkeypatch, value):
    monkeypatch.setenv("MANYARM_SECRET_KEY", value)
    assert environment.env.str("MANYARM_SECRET_KEY", "") == value
