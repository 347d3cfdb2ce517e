"""Factors from the empty form to a shipped combination, in Chromium."""

from datetime import timedelta

import numpy as np
import pytest
import time_machine
from django.utils import timezone
from playwright.sync_api import expect

from experiments.access import roles
from experiments.events import ingest
from experiments.models import Experiment
from experiments.models.fields import to_microseconds
from experiments.results.updates import update_experiment
from experiments.serving.assignments import AssignRequest, assign
from tests.admin.browsing import serious_violations, watched_page
from tests.factories import LAUNCH
from tests.results.test_in_a_browser import enter

pytestmark = pytest.mark.browser
MOST_DAYS = 28


def play_a_day(experiment, day, rng):
    """Visitors act on the payload that they are served: “Try it” and a discount of 20 are best."""
    began = experiment.started_at + timedelta(days=day, minutes=1)
    requests = [AssignRequest(experiment.key, f"{day}-{number}") for number in range(600)]
    replies = assign(requests, to_microseconds(began))
    rates = [
        0.2 * (one.payload["headline"] == "Try it") + 0.55 - abs(one.payload["discount"] - 20) / 50
        for one in replies
    ]
    buyers = np.flatnonzero(rng.random(len(rates)) < rates)
    items = [{"unit": requests[index].unit, "event": "purchase"} for index in buyers]
    ingest.record_observations(items, to_microseconds(began) + 1)
    return update_experiment(experiment.pk, began + timedelta(days=1))


def test_a_product_manager_creates_runs_and_ships_combinations(browser, live_server):
    with watched_page(browser, live_server.url) as page:
        enter(page, roles.PRODUCT_MANAGER)
        page.goto("/admin/experiments/experiment/add/")
        page.fill("#id_name", "Offer")
        page.get_by_label("Combine factors").check()
        expect(page.get_by_role("button", name="Add an arm")).to_be_hidden()
        page.get_by_label("Factor", exact=True).first.fill("headline")
        page.get_by_label("Options", exact=True).first.fill("Buy now\nTry it")
        number = page.locator(".ma-factor-row").last
        number.get_by_label("Factor", exact=True).fill("discount")
        number.get_by_label("It is").select_option("range")
        for label, value in (("From", "0"), ("To", "30"), ("In steps of", "10")):
            number.get_by_label(label, exact=True).fill(value)
        expect(page.get_by_text("2 × 4 = 8 combinations")).to_be_visible()
        assert serious_violations(page) == []
        page.fill("#id_event", "purchase")
        page.fill("#id_baseline", "15")
        page.fill("#id_change", "60")
        page.get_by_text("Timing and the decision").click()
        page.get_by_label("Ask me before shipping").check()
        page.get_by_role("button", name="Save draft").click()
        expect(page.get_by_role("heading", name="8 combinations")).to_be_visible()
        Experiment.objects.update(salt="fixed")
        page.get_by_role("link", name="Start the experiment").click()
        # The hour and weekday of the launch bear on the day of the verdict.
        with time_machine.travel(LAUNCH, tick=False), page.expect_navigation():
            page.get_by_role("button", name="Start").click()

        experiment, rng = Experiment.objects.get(), np.random.default_rng(0)
        updates = (play_a_day(experiment, day, rng) for day in range(MOST_DAYS))
        decided = next(update for update in updates if update.needs_decision)
        with time_machine.travel(decided.taken_at + timedelta(minutes=1)):
            page.goto(f"/admin/experiments/experiment/{experiment.pk}/results/")
            factors = page.get_by_role("region", name="Factors")
            expect(factors).to_contain_text("Best combination: headline: Try it; discount: 20.")
            expect(factors).to_contain_text("The best value is most likely 20")
            expect(factors.locator("canvas")).to_be_visible()
            assert serious_violations(page) == []
            page.set_viewport_size({"width": 375, "height": 740})
            page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
            page.get_by_role("region", name="Verdict").get_by_role("link", name="Ship").click()
            with page.expect_navigation():
                page.get_by_role("button", name="Ship").click()
            (served,) = assign([AssignRequest("offer", "new")], to_microseconds(timezone.now()))

    assert served.payload == {"headline": "Try it", "discount": 20}
    assert Experiment.objects.get().status == "concluded"
