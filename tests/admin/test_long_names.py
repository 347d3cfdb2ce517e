"""A long name widens no page and no line."""

from io import StringIO

import pytest
from django.core.management import call_command

from experiments.access import roles
from tests.admin import scenes
from tests.admin.browsing import watched_page
from tests.admin.people import url
from tests.results.test_in_a_browser import enter
from tests.results.test_lift_chart import link_to

CUT = """[...document.querySelectorAll('.ma-figures dd, .ma-lifts td')]
    .filter(cell => cell.scrollWidth > cell.clientWidth + 1).map(cell => cell.innerText)"""


@pytest.mark.browser
def test_pages_fit_a_small_phone_with_nothing_cut(browser, live_server):
    experiment = scenes.decided(arms=[{"key": "control"}, {"key": "long", "name": "n" * 200}])
    with watched_page(browser, live_server.url, viewport={"width": 320, "height": 640}) as page:
        enter(page, roles.PRODUCT_MANAGER)
        for address in (url("experiment_action", experiment.pk, "ship"), link_to(experiment)):
            page.goto(address)
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), address
            assert page.evaluate(CUT) == []


def test_analyze_wraps_a_long_name(tmp_path):
    path, printed = tmp_path / "test.csv", StringIO()
    rows = [f"{arm},{int(n < won)}" for arm, won in [("a", 9), ("z" * 500, 60)] for n in range(99)]
    path.write_text("\n".join(["arm,bought", *rows]))
    options = ["--arm", "arm", "--metric", "bought", "--control", "a"]
    call_command("analyze", str(path), *options, stdout=printed)
    assert max(map(len, printed.getvalue().splitlines())) <= 200
    assert printed.getvalue().count("z") >= 1000
