"""The reading and deciding pages as Chromium shows them."""

import pytest
from django.contrib.auth.models import User
from playwright.sync_api import expect

from experiments.access import roles
from tests.admin import scenes
from tests.admin.browsing import serious_violations, sign_in, watched_page

pytestmark = pytest.mark.browser
PHONE = {"viewport": {"width": 375, "height": 740}, "color_scheme": "dark"}


def enter(page, role):
    roles.give_role(User.objects.create_user("someone", password="a password"), role)
    sign_in(page, "someone", "a password")


@pytest.mark.parametrize(
    ("screen", "names"),
    [
        ({}, ["home", "results", "all history", "ship"]),
        (PHONE, ["home", "results", "timeline", "lookup"]),
    ],
    ids=["a light desktop", "a dark phone"],
)
def test_pages_fit_pass_axe_and_show_markup_as_text(browser, live_server, screen, names):
    experiment = scenes.rich(label=scenes.MARKUP)
    with watched_page(browser, live_server.url, **screen) as page:
        enter(page, roles.PRODUCT_MANAGER)
        for name in names:
            page.goto(scenes.pages_of(experiment)[name])
            page.evaluate("document.querySelectorAll('main details').forEach(d => d.open = true)")
            assert scenes.MARKUP in page.locator("main").inner_text(), name
            assert page.locator("main img").count() == 0, name
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
            page.evaluate("document.querySelector('.ma-menu')?.removeAttribute('open')")
            assert serious_violations(page) == [], name
            if name == "results":
                expect(page.locator(".ma-legend button").first).to_have_text(f"{scenes.MARKUP} 0")


def test_the_keyboard_alone_opens_an_experiment_pauses_it_and_logs_out(browser, live_server):
    experiment = scenes.decided()

    def tab_to_and_press(text):
        page.locator("main").wait_for()
        for _ in range(40):
            page.keyboard.press("Tab")
            if text in page.evaluate("document.activeElement.innerText.split('\\n')"):
                return page.keyboard.press("Enter")
        raise AssertionError(f"Tab never reached {text}")

    with watched_page(browser, live_server.url) as page:
        enter(page, roles.PRODUCT_MANAGER)
        tab_to_and_press("Skip to content")
        with page.expect_navigation():
            tab_to_and_press("Checkout")
        tab_to_and_press("Actions")
        for _ in ("the menu's link", "the confirmation"):
            with page.expect_navigation():
                tab_to_and_press("Pause")
        tab_to_and_press("someone")
        tab_to_and_press("Dark")
        expect(page.locator("html.dark")).to_have_count(1)
        with page.expect_navigation():
            tab_to_and_press("Log out")
    experiment.refresh_from_db()
    assert experiment.status == "paused"


def test_a_viewer_reads_results_and_can_change_nothing(browser, live_server):
    experiment = scenes.decided()
    base = f"/admin/experiments/experiment/{experiment.pk}"
    with watched_page(browser, live_server.url) as page:
        enter(page, roles.VIEWER)
        expect(page.get_by_role("link", name="New experiment")).to_have_count(0)
        page.get_by_role("link", name="Checkout").click()
        expect(page.get_by_role("heading", name="Ship green")).to_be_visible()
        expect(page.locator("main form, main a[href*='/do/']")).to_have_count(0)
        token = next(c["value"] for c in page.context.cookies() if c["name"] == "manyarm_csrf")
        form = {"csrfmiddlewaretoken": token, "arm": "green", "name": "Changed"}
        for address in (f"{base}/do/ship/", f"{base}/do/pause/", f"{base}/edit/"):
            reply = page.request.post(address, form=form)
            assert reply.status == 403
            assert "CSRF" not in reply.text()
    revision = experiment.revision
    experiment.refresh_from_db()
    assert (experiment.status, experiment.revision) == ("running", revision)
