import re
from pathlib import Path

from experiments import transfer
from experiments.admin.transfer.forms import in_page_words

# The import page has a field of its own for the first, and no use for the second.
NOT_OPTIONS_OF_A_FORM = {"--experiment", "--json"}


def test_every_option_that_a_message_names_has_a_label_on_the_page():
    source = "".join(path.read_text() for path in Path(transfer.__file__).parent.rglob("*.py"))
    named = set(re.findall(r"--[a-z][a-z-]+", source))

    assert "--date-order" in named
    assert {option for option in named if in_page_words(option) == option} <= NOT_OPTIONS_OF_A_FORM
