import subprocess

import pytest

from tests.sdk.relay import ROOT


@pytest.mark.node
def test_the_javascript_sdk_passes_its_own_tests_and_the_shared_cases():
    done = subprocess.run(["npm", "test"], cwd=ROOT / "sdk/js", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
