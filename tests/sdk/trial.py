"""One experiment on the live server, and programs that use it through an SDK."""

import json
import os
import re
import subprocess
import sys
import textwrap

from tests.sdk.relay import ROOT, Relay
from tests.servers import wait_for

DIST = ROOT / "sdk/js/dist"
PYTHON = """
import json, os, sys, time
from manyarm_sdk import *
URL, KEY, E = (os.environ[name] for name in ("MANYARM_URL", "MANYARM_KEY", "EXPERIMENT"))
def say(value): print(json.dumps(value), flush=True)
"""
NODE = f"""
import {{ Client }} from "{(DIST / "index.js").as_uri()}";
import {{ LocalClient }} from "{(DIST / "local.js").as_uri()}";
const {{ MANYARM_URL: url, MANYARM_KEY: key, EXPERIMENT: E }} = process.env;
const say = (value) => console.log(JSON.stringify(value));
"""


def example(page, language, number=0):
    """A code block of a page in docs/."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)[number]


class Trial:
    """The experiment, its metric (a sum) and the metric's event all have the name `key`."""

    def __init__(self, server, key):
        self.server, self.key, self.relay = server, key, Relay(server.url)
        self.url, self.secret = self.relay.url, server.server_key
        server.launch(key, event=key, kind="sum")

    def start(self, language, code, cwd=None):
        if isinstance(code, dict):
            code = code[language]
        program = {
            "python": [sys.executable, "-c", PYTHON + textwrap.dedent(code)],
            "node": ["node", "--input-type=module", "-e", NODE + code],
        }[language]
        environment = os.environ | {
            "PYTHONPATH": str(ROOT / "sdk/python"),
            "MANYARM_URL": self.url,
            "MANYARM_KEY": self.secret,
            "EXPERIMENT": self.key,
        }
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(program, env=environment, cwd=cwd, encoding="utf-8", **pipes)

    def run(self, language, code, cwd=None):
        """What the program said. Its warnings are kept as `warnings`."""
        return self.finish(self.start(language, code, cwd))

    def finish(self, process):
        try:
            said, self.warnings = process.communicate(timeout=90)
        finally:
            process.kill()
        assert process.returncode == 0, self.warnings
        return json.loads(said or "null")

    def api(self, step, body=None):
        return self.server.api(f"experiments/{self.key}/{step}", body)

    def arm_of(self, unit):
        """The arm that the server has stored for the unit, if any."""
        answer = self.server.api("assign", {"experiment": self.key, "unit": unit, "enrol": False})
        return answer["arm"] if answer["enrolled"] else None

    def results(self):
        return results(self.server, self.key)

    def totals(self):
        return tuple(map(sum, zip(*self.results().values(), strict=True)))


def results(server, key):
    """Each arm's units and total, after the worker has updated the experiment."""

    def updates():
        return len(server.api(f"experiments/{key}/updates", method="GET")["results"])

    before = updates()
    server.api(f"experiments/{key}/updates")
    wait_for(lambda: updates() > before, "the update")
    arms = server.api(f"experiments/{key}/results", method="GET")["arms"]
    return {arm["key"]: (arm["units"], arm["total"]) for arm in arms}
