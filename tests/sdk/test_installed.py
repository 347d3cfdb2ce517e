"""Each SDK, built and installed outside the checkout, runs its guide; and the shop sells."""

import http.cookiejar
import os
import re
import subprocess
import sys
import urllib.request
import venv
import zipfile

import pytest

from tests.sdk.relay import ROOT
from tests.sdk.trial import example, results
from tests.servers import free_port, wait_for


@pytest.fixture
def run(server, tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"MANYARM_URL": server.url, "MANYARM_KEY": server.client_key}

    def run(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    run.environment = environment
    return run


def pointed_at(trial, code):
    return code.replace("checkout", trial.key).replace("purchase", trial.key)


def test_the_python_wheel_runs_its_guides_examples_with_nothing_else_installed(
    run, trial, tmp_path
):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    run(*build, cwd=ROOT / "sdk/python")
    venv.create(tmp_path / "env")
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(packages)
    assert "Requires-Dist" not in next(packages.glob("*.dist-info/METADATA")).read_text()
    assert (packages / "manyarm_sdk/py.typed").exists()
    trial.arm_of("warm-up")
    for number in (0, 1):
        code = pointed_at(trial, example("sdk-python.md", "python", number))
        assert run(tmp_path / "env/bin/python", "-c", code) == trial.arm_of("user-42")
    assert trial.totals() == (1, 50)


@pytest.mark.node
def test_the_npm_package_runs_its_guides_first_example(run, trial, tmp_path):
    run("npm", "pack", "--offline", "--ignore-scripts", ROOT / "sdk/js")
    (tmp_path / "package.json").write_text("{}")
    run("npm", "install", "--offline", "--no-audit", "--no-fund", next(tmp_path.glob("*.tgz")))
    assert [path.name for path in tmp_path.glob("node_modules/[!.]*")] == ["manyarm-sdk"]
    code = 'import "manyarm-sdk/local";' + pointed_at(trial, example("sdk-javascript.md", "js"))
    assert run("node", "--input-type=module", "-e", code) == trial.arm_of("user-42")
    assert trial.totals() == (1, 25)


def test_the_example_shop_counts_a_visitor_and_their_purchase(run, server):
    run(sys.executable, ROOT / "examples/shop/set_up.py", server.key())
    port, cookies = free_port(), urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
    visitor = urllib.request.build_opener(cookies, urllib.request.ProxyHandler({}))

    def visit(path="", form=None):
        try:
            with visitor.open(f"http://127.0.0.1:{port}/{path}", form) as response:
                return response.read().decode()
        except OSError:
            return ""

    command = [sys.executable, ROOT / "examples/shop/shop.py", str(port)]
    environment = run.environment | {"PYTHONPATH": str(ROOT / "sdk/python")}
    environment.pop("DJANGO_SETTINGS_MODULE", None)
    with subprocess.Popen(command, env=environment) as shop:
        try:
            wait_for(lambda: ">assigned<" in visit(), "the shop")
            page = visit()
            form = "&".join(map("=".join, re.findall(r'name="(\w+)" value="(\w+)"', page)))
            assert "Thank you" in visit("buy", form.encode())
            arm = re.search(r'id="arm">(\w+)', page)[1]
            wait_for(lambda: results(server, "shop-button")[arm] == (1, 1), "the purchase")
        finally:
            shop.kill()
