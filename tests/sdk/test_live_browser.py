"""The browser build, on a page from another origin."""

import functools
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.sdk.trial import DIST, example
from tests.servers import wait_for

pytestmark = [pytest.mark.browser, pytest.mark.node]


@pytest.fixture(scope="module")
def site(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    shutil.copy(DIST / "manyarm.min.js", folder)
    files = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", server.site_port), files) as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        site.folder, site.url = folder, f"http://localhost:{site.server_port}"
        yield site
        site.shutdown()


@pytest.fixture
def page(browser, site, trial):
    """The guide's page, pointed at this trial."""
    html = example("sdk-javascript.md", "html").replace("CLIENT_KEY", trial.server.site_key)
    html = html.replace('"https://manyarm.example.com"', f'"{trial.server.url}", timeout: 30000')
    html = html.replace("checkout", trial.key).replace("purchase", trial.key)
    leaving = f'addEventListener("pagehide", () => manyarm.track("{trial.key}", visitor, 100));'
    (site.folder / f"{trial.key}.html").write_text(html.replace("</script>", leaving + "</script>"))
    with browser.new_context() as context:
        yield context.new_page()


@pytest.mark.parametrize("leave", ["close", "navigate"])
def test_a_purchase_survives_a_wrong_clock_and_leaving_the_page(page, site, trial, leave):
    # With no timers, only the page's closing can send anything.
    page.add_init_script("Date.now = () => 1.5e12; window.setTimeout = () => 0")
    page.goto(f"{site.url}/{trial.key}.html")
    page.click("#buy")
    arm = page.get_attribute("#buy", "class")
    page.close() if leave == "close" else page.goto("about:blank")
    wait_for(lambda: trial.results()[arm] == (1, 125), "both observations", 30)


def test_a_page_from_an_origin_that_the_key_does_not_list_gets_the_default(page, site, trial):
    page.goto(f"http://127.0.0.1:{site.server_port}/{trial.key}.html")
    page.wait_for_selector("#buy")
    assert page.get_attribute("#buy", "class") == "control"
    assert trial.arm_of(page.evaluate("localStorage.visitor")) is None
