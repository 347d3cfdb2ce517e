"""The server and the Python SDK, built offline from plain files, as a zip archive holds them."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.servers import ROOT

RULES = "sdk/python/manyarm_sdk/shared/manyarm_rules"
LIBRARIES = Path(pytest.__file__).parents[1]
IMPORT_EVERY_MODULE = """
import importlib, pathlib, sys
home = pathlib.Path(sys.argv[1])
if (home / "manyarm").exists():
    import django
    django.setup()
for file in home.rglob("*.py"):
    name = ".".join(file.relative_to(home).with_suffix("").parts).removesuffix(".__init__")
    assert pathlib.Path(importlib.import_module(name).__file__) == file
"""


def copy_plain_files(names, target):
    """Links are left out, as some archives and checkouts leave them."""

    def left_out(folder, found):
        return [one for one in found if one == "__pycache__" or Path(folder, one).is_symlink()]

    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, target / name, ignore=left_out)
        else:
            shutil.copy(ROOT / name, target / name)


def unpacked_wheel(source, target):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", source / "dist"]
    subprocess.run(build, cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(target)
    return target


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder) for path in found if "__pycache__" not in path.parts}


def run_apart(folders, arguments, tmp_path):
    """-S skips .pth files, through which an editable install would supply what is missing."""
    environment = {
        "PYTHONPATH": os.pathsep.join(map(str, folders)),
        "DJANGO_SETTINGS_MODULE": "manyarm.settings",
        "MANYARM_DATA_DIR": str(tmp_path),
        "MANYARM_SECRET_KEY": "a secret for tests",
    }
    command = [sys.executable, "-S", *arguments]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def server_wheel(tmp_path_factory):
    """Built from only what the image's build is given."""
    folder = tmp_path_factory.mktemp("server")
    lines = (ROOT / "deploy/Dockerfile.dockerignore").read_text().splitlines()
    copy_plain_files([line[1:] for line in lines if line.startswith("!")], folder / "source")
    return unpacked_wheel(folder / "source", folder / "wheel")


@pytest.fixture(scope="module")
def sdk_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdk")
    copy_plain_files(["sdk/python"], folder)
    return unpacked_wheel(folder / "sdk/python", folder / "wheel")


def test_the_servers_wheel_holds_all_that_it_imports(server_wheel, tmp_path):
    run_apart([server_wheel, LIBRARIES], ["-c", IMPORT_EVERY_MODULE, server_wheel], tmp_path)
    assert files_in(server_wheel / "manyarm_rules") == files_in(ROOT / RULES)
    assert files_in(server_wheel / "manyarm/templates") == files_in(ROOT / "templates")
    assert files_in(server_wheel / "experiments") == files_in(ROOT / "experiments")


def test_the_sdks_wheel_holds_all_that_it_imports(sdk_wheel, tmp_path):
    run_apart([sdk_wheel, LIBRARIES], ["-c", IMPORT_EVERY_MODULE, sdk_wheel], tmp_path)


def test_the_two_wheels_share_no_folder(server_wheel, sdk_wheel):
    assert not set(os.listdir(server_wheel)) & set(os.listdir(sdk_wheel))


def test_a_process_started_under_manage_py_finds_the_checkout(tmp_path):
    child = [sys.executable, "-S", "-P", "-c", "import experiments, manyarm, manyarm_rules"]
    code = f"import subprocess; subprocess.run({child!r}, check=True); print('found')"
    arguments = [ROOT / "manage.py", "shell", "--no-imports", "--command", code]
    assert run_apart([LIBRARIES], arguments, tmp_path).strip() == "found"
