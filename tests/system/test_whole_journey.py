"""A product manager's weeks with one experiment: a browser, PostgreSQL, Redis and a mail server.

Nobody asks for an update or a report. The clock moves, and the real scheduler and worker do them.
"""

import math
import os
import re
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.admin.browsing import sign_in, watched_page
from tests.admin.first_experiment import (
    RATES,
    accept_invitation,
    assign,
    fill_in_checkout,
    invite,
    launch,
)
from tests.postgres import Postgres
from tests.reports.receivers import mail_server
from tests.servers import Server, redis_server, wait_for
from tests.system.rig import query

pytestmark = [pytest.mark.browser, pytest.mark.postgres, pytest.mark.redis]
FIRST_DAY = datetime(2031, 3, 4, 12, tzinfo=UTC)  # a Tuesday
VISITORS_A_DAY = 600


class Clock:
    def __init__(self, path):
        self.path = path
        self.go_to_day(0)

    def go_to_day(self, number):
        ahead = FIRST_DAY + timedelta(days=number) - datetime.now(UTC)
        draft = self.path.with_suffix(".new")
        draft.write_text(str(math.ceil(ahead.total_seconds())))
        draft.replace(self.path)


@pytest.fixture
def clock(tmp_path):
    return Clock(tmp_path / "seconds_ahead")


@pytest.fixture
def mailbox():
    with mail_server() as mailbox:
        yield mailbox


@pytest.fixture
def server(tmp_path, clock, mailbox):
    with ExitStack() as stack:
        server = Server(
            tmp_path,
            DATABASE_URL=stack.enter_context(Postgres()).url,
            CELERY_BROKER_URL=stack.enter_context(redis_server(tmp_path)),
            EMAIL_URL=f"smtp://127.0.0.1:{mailbox.port}",
            MANYARM_TICK_SECONDS=1,
            SECONDS_AHEAD_FILE=clock.path,
        )
        server.environment["PYTHONPATH"] += f"{os.pathsep}{Path(__file__).parent / 'moved_clock'}"
        yield stack.enter_context(server)
        assert '"level": "error"' not in server.log


def wait_for_mail(mailbox, recipient, subject=""):
    def find():
        theirs = [message for message in mailbox.messages if message["To"] == recipient]
        return [message for message in theirs if subject in message["Subject"]]

    (message,) = wait_for(find, f"mail to {recipient} about {subject!r}")
    return message.get_body(["plain"]).get_content()


def schedule_report(page):
    page.goto("/admin/experiments/schedule/add/")
    page.get_by_label("Name", exact=True).fill("Weekly")
    page.get_by_label("Email addresses").fill("team@example.com")
    page.get_by_role("button", name="Save", exact=True).click()
    page.get_by_text("Next report: Mon").first.wait_for()


def visit(server, key, day):
    """A day's visitors, of whom each arm's rate buy. Gives how many got each arm, and bought."""
    units = [f"{day}-{number}" for number in range(VISITORS_A_DAY)]
    arms, seen, buyers = assign(server, key, units), Counter(), {}
    for unit, arm in zip(units, arms, strict=True):
        seen[arm] += 1
        if seen[arm] * RATES[arm] % 100 < RATES[arm]:
            buyers[unit] = arm
    body = {"observations": [{"unit": unit, "event": "purchase"} for unit in buyers]}
    assert server.request("POST", "/api/v1/observations", body, key)[0] == 200
    return seen, Counter(buyers.values())


def sleep_until(day, server, clock):
    """The results that the night brought."""
    clock.go_to_day(day)

    def updates():
        return server.api("experiments/checkout/updates", method="GET")["results"]

    wait_for(lambda: len(updates()) == day, f"the update of night {day}")
    return server.api("experiments/checkout/results", method="GET")


def run_to_a_verdict(server, key, clock):
    """The last day, and each day's share of visitors who got Green."""
    units, purchases, shares = Counter(), Counter(), []
    for day in range(1, 13):
        seen, bought = visit(server, key, day)
        units, purchases = units + seen, purchases + bought
        shares.append(seen["green"] / VISITORS_A_DAY)
        results = sleep_until(day, server, clock)
        counted = {arm["key"]: (arm["units"], arm["total"]) for arm in results["arms"]}
        assert counted == {arm: (units[arm], purchases[arm]) for arm in RATES}
        if results["verdict"]["kind"] != "collecting":
            return day, shares
    raise AssertionError(f"no verdict: {results['verdict']}")


def headline(page):
    return page.get_by_role("region", name="Verdict").get_by_role("heading")


def test_from_an_invitation_through_nights_of_traffic_to_a_ship_and_a_roll_back(
    browser, server, clock, mailbox
):
    with watched_page(browser, server.url) as page:
        sign_in(page, "admin", server.password)
        invite(page, "pam@example.com", "Product manager")
    link = re.search(r"http\S+", wait_for_mail(mailbox, "pam@example.com"))[0]

    with watched_page(browser, server.url) as page:
        accept_invitation(page, link, "pam@example.com")
        fill_in_checkout(page)
        page.get_by_text("Direction and time window").click()
        page.get_by_label("Counts within").fill("12")
        page.get_by_text("Timing and the decision").click()
        page.get_by_label("Ask me before shipping").check()
        page.get_by_role("button", name="Save draft and continue").click()
        page.get_by_role("link", name="Start the experiment").wait_for()
        query(server, "UPDATE experiments_experiment SET salt = 'journey'")  # a seeded run
        key = launch(page)
        schedule_report(page)

        day, shares = run_to_a_verdict(server, key, clock)
        assert day >= 7
        assert shares[0] < 0.45 < 0.55 < shares[-1]
        report = wait_for_mail(mailbox, "team@example.com", "Weekly")
        assert "Green leads" in report
        assert f"{6 * VISITORS_A_DAY:,} units" in report  # Monday's update came first

        alert = wait_for_mail(mailbox, "pam@example.com", "Verdict reached: Checkout")
        results_page = re.search(r"http\S+/admin/experiments/\S+", alert)[0]
        page.goto(results_page)
        expect(headline(page)).to_contain_text(re.compile("^(Ship Green|Green is the best bet)"))
        page.get_by_role("link", name="Ship Green").click()
        page.get_by_role("button", name="Ship to everyone").click()
        headline(page).get_by_text("Everyone now gets Green").wait_for()
        old_and_new = [f"{when}-{number}" for when in (1, 99) for number in range(30)]
        assert set(assign(server, key, old_and_new)) == {"green"}
        session = page.context.storage_state()

    mailbox.messages.clear()
    clock.go_to_day(13)  # the second Monday
    assert "Everyone now gets Green" in wait_for_mail(mailbox, "team@example.com", "Weekly")

    with watched_page(browser, server.url, storage_state=session) as page:
        page.goto(results_page)
        page.locator("summary", has_text="Actions").click()
        page.get_by_role("link", name="Roll back to the control").first.click()
        page.get_by_role("button", name="Roll back to the control").click()
        headline(page).get_by_text("Everyone now gets Control: someone rolled back").wait_for()
        assert set(assign(server, key, old_and_new)) == {"control"}
