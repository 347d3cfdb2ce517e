"""The steps in a browser that every journey begins with."""

import re

from tests.admin.browsing import sign_in

RATES = {"control": 10, "green": 40, "blue": 10}


def invite(page, address, role):
    page.goto("/admin/auth/user/add/")
    page.get_by_label("Email").fill(address)
    page.get_by_role("radio", name=re.compile(f"^{role}")).check()
    page.get_by_role("button", name="Add and get the link").click()
    page.get_by_text("We emailed this link").wait_for()


def accept_invitation(page, link, name):
    page.goto(link)
    for label in ("New password", "The same again"):
        page.get_by_label(label).fill("a long new phrase")
    page.get_by_role("button", name="Set the password").click()
    page.get_by_text("Your password is set").wait_for()
    sign_in(page, name, "a long new phrase")


def fill_in_checkout(page):
    """From an empty home page to a form that is ready to save."""
    page.get_by_role("link", name="Create your first experiment").click()
    page.get_by_label("Name", exact=True).first.fill("Checkout")
    page.get_by_role("button", name="Add an arm").click()
    for row, name in zip(page.locator(".ma-arm-row").all(), RATES, strict=True):
        row.get_by_label("Name").fill(name.title())
    page.get_by_label("Event", exact=True).fill("purchase")
    page.get_by_label("Today's level").fill("10")
    page.get_by_label("Units a day").fill("2000")
    page.get_by_label("Smallest change worth having").fill("50")


def launch(page):
    """From a saved draft. Gives the client key."""
    page.get_by_role("button", name="Create a key and fill it in").click()
    page.get_by_text("Your new client key is in the code").wait_for()
    key = re.search(r"ma_client_\w+", page.locator("#code pre").first.inner_text())[0]
    page.get_by_role("link", name="Start the experiment").click()
    page.get_by_role("button", name="Start the experiment").click()
    page.get_by_text("the first results come with the next update").wait_for()
    return key


def assign(server, key, units):
    body = {"requests": [{"experiment": "checkout", "unit": unit} for unit in units]}
    _, reply = server.request("POST", "/api/v1/assign/batch", body, key)
    return [assignment["arm"] for assignment in reply["assignments"]]
