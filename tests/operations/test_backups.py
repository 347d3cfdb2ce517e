"""`manyarm backup` and `restore`, on the database that the suite runs on."""

import json
import zipfile
from types import SimpleNamespace

import pytest

from tests.servers import Server
from tests.system.rig import ARMS, WEB_ONLY, Traffic, count, query

pytestmark = pytest.mark.faults


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A backup taken under load from a server that has since stopped."""
    folder = tmp_path_factory.mktemp("backups")
    with Server(folder, WEB_ONLY) as server:
        server.launch("checkout", ARMS)
        with Traffic(server) as traffic:
            traffic.flows()
            server.command("recompute")
            told = dict(traffic.told)
            path = folder / server.command("backup", folder).stdout.strip()
        traffic.check({200})
        results = server.api("experiments/checkout/results", method="GET")
        server.launch("after-the-backup")
        server.stop()
        yield SimpleNamespace(server=server, path=path, told=told, results=results)


def test_a_new_installation_serves_what_the_backup_held(saved, tmp_path):
    server = Server(tmp_path, WEB_ONLY)
    server.key = saved.server.key
    server.command("restore", saved.path)
    with server:
        assert server.api("experiments/checkout/results", method="GET") == saved.results
        rows = query(server, "SELECT unit, arm FROM experiments_assignment")
        assert saved.told.items() <= {unit: ARMS[arm] for unit, arm in rows}.items()
        with Traffic(server) as traffic:
            traffic.flows()
        traffic.check({200})
    old, new = (one.folder / "data/secret_key" for one in (saved.server, server))
    assert old.read_text() == new.read_text()
    assert saved.path.stat().st_mode & 0o777 == new.stat().st_mode & 0o777 == 0o600


def test_data_are_overwritten_only_when_asked_and_only_by_a_sound_backup(saved, tmp_path):
    server, whole = saved.server, saved.path.read_bytes()
    (tmp_path / "damaged").write_bytes(whole[:5000] + bytes(100) + whole[5100:])
    with zipfile.ZipFile(saved.path) as source, zipfile.ZipFile(tmp_path / "newer", "w") as newer:
        manifest = json.loads(source.read("manifest.json"))
        manifest["migrations"].append(["experiments", "9999_future"])
        newer.writestr("manifest.json", json.dumps(manifest))
    for arguments, hint in (
        (["restore", saved.path], "--replace"),
        (["restore", tmp_path / "damaged", "--replace"], "damaged,"),
        (["restore", tmp_path / "newer", "--replace"], "Upgrade"),
        (["backup", saved.path], "exists"),
    ):
        assert hint in server.command(*arguments, check=False).stderr
    assert count(server, "experiment") == 2
    for database in server.folder.glob("data/manyarm.sqlite3"):
        database.write_bytes(b"damage" * 1000)
    server.command("restore", saved.path, "--replace")
    assert count(server, "experiment") == 1
