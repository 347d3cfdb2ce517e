"""Schemathesis, against our own OpenAPI schema on a real server.

For a longer search: FUZZ_EXAMPLES=200 FUZZ_SEED=7 pytest tests/system/test_schema.py
"""

import os
import subprocess
import sys

import pytest

from tests.servers import Server
from tests.system.rig import WEB_ONLY

# These look up or call an address that the request chooses.
SENDING = ("create_channel", "edit_channel", "test_channel", "retry_delivery", "send_report")
# Not "valid data are accepted" nor its opposite: a schema cannot say which metrics exist, and
# a batch's bad item is rejected alone, under a 200.
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance,unsupported_method"
)
# Names that exist, so that most requests get past the 404.
CONFIG = """
[dictionaries.keys]
values = ["checkout", "draft"]
[dictionaries.arms]
values = ["control", "green", "blue"]

[parameters]
"path.key" = { dictionary = "keys", probability = 0.8 }
"body.experiment" = { dictionary = "keys", probability = 0.8 }
"body.metric" = { dictionary = "keys", probability = 0.8 }
"body.arm" = { dictionary = "arms", probability = 0.8 }
"""


@pytest.mark.faults
def test_no_generated_request_breaks_the_server_its_schema_or_the_next_update(tmp_path):
    with Server(tmp_path, WEB_ONLY, EMAIL_URL="") as server:
        started = server.launch("checkout", ("control", "green", "blue"))
        server.api("metrics", {"key": "draft", "name": "Sum", "event": "buy", "kind": "sum"})
        draft = {"key": "draft", "name": "Draft", "metric": "draft", "practical_difference": 1}
        server.api("experiments", draft | {"arms": [{"key": a["key"]} for a in started["arms"]]})
        server.command("recompute")
        (tmp_path / "schemathesis.toml").write_text(CONFIG)
        phases = "coverage,fuzzing,stateful" if "FUZZ_EXAMPLES" in os.environ else "fuzzing"
        command = [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/api/schema"),
            *("--url", server.url, "--header", f"Authorization: Bearer {server.key()}"),
            *("--checks", CHECKS, "--phases", phases, "--max-redirects=0", "--no-color"),
            *("--max-examples", os.environ.get("FUZZ_EXAMPLES", "5"), "--no-shrink"),
            *("--seed", os.environ.get("FUZZ_SEED", "1"), "--generation-database=none"),
            *("--suppress-health-check=all", "--continue-on-failure", "--request-timeout=60"),
            *(f"--exclude-operation-id={name}" for name in SENDING),
        ]
        variables = os.environ | {"no_proxy": "*"}
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        (tmp_path / "report.txt").write_text(done.stdout)
        assert done.returncode == 0, done.stdout + done.stderr
        server.command("recompute")
