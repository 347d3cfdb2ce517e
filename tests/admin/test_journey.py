"""From an empty installation to a shipped arm, in a browser, against a real server and worker."""

import pytest
from playwright.sync_api import expect

from tests.admin.browsing import sign_in, watched_page
from tests.admin.first_experiment import RATES, assign, fill_in_checkout, launch
from tests.servers import Server, wait_for

pytestmark = pytest.mark.browser


def create(page):
    fill_in_checkout(page)
    page.get_by_role("radio", name="Prove which is better").check()
    # A window of seconds and no minimum length, so that a verdict can come within the test.
    page.get_by_text("Direction and time window").click()
    page.get_by_label("Counts within").fill("0.002")
    page.get_by_text("Timing and the decision").click()
    page.get_by_label("Run for at least").fill("0")
    page.get_by_label("Ask me before shipping").check()
    page.get_by_role("button", name="Save draft and continue").click()


def send_traffic(server, key):
    units = range(900)
    buyers = [
        {"unit": unit, "event": "purchase"}
        for unit, arm in zip(units, assign(server, key, units), strict=True)
        if unit % 100 < RATES[arm]
    ]
    server.request("POST", "/api/v1/observations", {"observations": buyers}, key)


def verdict_after_an_update(page):
    with page.expect_navigation():
        page.get_by_role("button", name="Update now").click()
    page.get_by_role("button", name="Update now").wait_for()
    return page.get_by_role("region", name="Verdict").get_by_role("heading").inner_text()


def test_a_product_manager_creates_plans_launches_reads_and_ships(browser, tmp_path):
    with Server(tmp_path) as server, watched_page(browser, server.url) as page:
        sign_in(page, "admin", server.password)
        create(page)

        page.get_by_role("heading", name="You have enough traffic").wait_for()
        page.get_by_role("heading", name="The methods, played on this traffic").wait_for()
        key = launch(page)

        send_traffic(server, key)
        assert verdict_after_an_update(page)
        wait_for(lambda: "Ship Green: it beats the control" in verdict_after_an_update(page))
        expect(page.get_by_role("group", name="Arms").get_by_role("rowheader")).to_have_text(
            ["Control", "Green", "Blue"]
        )
        expect(page.locator(".ma-legend button")).to_have_text(["Control", "Green", "Blue"] * 3)

        page.get_by_role("link", name="Ship Green").click()
        page.get_by_role("button", name="Ship to everyone").click()
        page.get_by_text("Everyone now gets Green").wait_for()
        assert set(assign(server, key, range(880, 920))) == {"green"}
