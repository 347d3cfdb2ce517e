"""A personalised experiment from its form to its rule, against a real server and worker."""

import re

import pytest
from playwright.sync_api import expect

from tests.admin.browsing import serious_violations, sign_in, watched_page
from tests.admin.first_experiment import fill_in_checkout, launch
from tests.admin.test_journey import verdict_after_an_update
from tests.servers import Server, wait_for

pytestmark = pytest.mark.browser
RATES = {
    "phone": {"control": 10, "green": 45, "blue": 10},
    "desktop": {"control": 45, "green": 10, "blue": 10},
}
RULE = re.compile("where device is “(phone”, Green|desktop”, Control); for everyone else")


def create(page):
    fill_in_checkout(page)
    page.get_by_text("Personalise: let each kind").click()
    page.get_by_label("Personalise by").fill("device, country")
    # A window of seconds and no minimum length, so that a verdict can come within the test.
    page.get_by_text("Direction and time window").click()
    page.get_by_label("Counts within").fill("0.002")
    page.get_by_text("Timing and the decision").click()
    page.get_by_label("Run for at least").fill("0")
    page.get_by_label("And at most").fill("1")
    page.get_by_label("Ask me before shipping").check()
    page.get_by_role("button", name="Save draft and continue").click()


def assign(server, key, visitors):
    requests = [
        {"experiment": "checkout", "unit": unit, "attributes": attributes}
        for unit, attributes in visitors.items()
    ]
    _, reply = server.request("POST", "/api/v1/assign/batch", {"requests": requests}, key)
    return [assignment["arm"] for assignment in reply["assignments"]]


def send_traffic(server, key):
    kinds = [{"device": device, "country": country} for device in RATES for country in ("DE", "US")]
    visitors = {unit: kinds[unit % 4] for unit in range(3000)}
    buyers = [
        {"unit": unit, "event": "purchase"}
        for unit, arm in zip(visitors, assign(server, key, visitors), strict=True)
        if unit // 4 % 100 < RATES[visitors[unit]["device"]][arm]
    ]
    server.request("POST", "/api/v1/observations", {"observations": buyers}, key)


def add_a_first_line_for_france(page):
    page.get_by_role("button", name="Add a line").click()
    line = page.locator(".ma-rule-line").last
    line.get_by_role("button", name="Add a condition").click()
    line.get_by_label("Attribute").fill("country")
    line.get_by_label("Value").fill("FR")
    line.get_by_label("Serve").select_option("Blue")
    line.get_by_role("button", name="Move this line up").click()


def test_a_product_manager_personalises_reads_ships_edits_and_rolls_back(browser, tmp_path):
    def arms_now():
        kinds = [{"device": "phone"}, {"device": "desktop"}, {"device": "phone", "country": "FR"}]
        return assign(server, key, dict(enumerate(kinds)))

    with Server(tmp_path) as server, watched_page(browser, server.url) as page:
        sign_in(page, "admin", server.password)
        create(page)
        key = launch(page)
        send_traffic(server, key)
        wait_for(lambda: "Ship a rule" in verdict_after_an_update(page))
        verdict = page.get_by_role("region", name="Verdict")
        expect(verdict).to_contain_text(RULE)
        card = page.get_by_role("region", name="Who should get what")
        expect(card).to_contain_text("Device matters; country does not.")
        assert serious_violations(page) == []

        page.get_by_role("link", name="Review and ship the rule").click()
        expect(page.get_by_label("Attribute")).to_have_value("device")
        assert serious_violations(page) == []
        page.get_by_role("button", name="Ship this rule").click()
        expect(verdict).to_contain_text("A rule is now served")
        assert arms_now() == ["green", "control", "green"]

        # The final figures are taken after a ship, which would leave an open form stale.
        expect(page.get_by_text("Updating…")).to_be_hidden(timeout=60_000)
        page.get_by_role("link", name="Edit the rule").click()
        add_a_first_line_for_france(page)
        page.get_by_role("button", name="Ship this rule").click()
        expect(verdict).to_contain_text("where country is “FR”, Blue; where device")
        assert arms_now() == ["green", "control", "blue"]

        page.goto(page.url.replace("results/", "do/roll_back/"))
        page.get_by_role("button", name="Roll back to the control").click()
        expect(verdict).to_contain_text("Everyone now gets Control")
        assert arms_now() == ["control"] * 3
