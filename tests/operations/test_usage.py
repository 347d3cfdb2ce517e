import re

from django.core.management import get_commands

from tests.operations.test_settings import manyarm


def test_help_lists_our_own_commands_even_when_a_setting_is_wrong(tmp_path):
    text = manyarm(tmp_path, "--help", MANYARM_UPDATE_HOUR="noon").stdout
    listed = set(re.findall(r"^  (\w+) +[A-Z]", text, re.M))
    ours = {name for name, app in get_commands().items() if app == "manyarm"}
    assert ours < listed < set(get_commands()) - {"flush", "startapp"}
