"""The set-up pages against a real server, with no console error and no other host."""

import os
import subprocess
import sys

import pytest

from tests.admin.browsing import serious_violations, sign_in, watched_page
from tests.design.filling import MARKUP
from tests.servers import ROOT, Server

pytestmark = pytest.mark.browser
EXPERIMENTS = "/admin/experiments/experiment"
CHANGING = "main :is([method=post], [hx-post]):not(#figures) :enabled:is(input, button):visible"
OPEN_FOLDS = "document.querySelectorAll('main form details').forEach((fold) => fold.open = true)"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("setup"), ("--only", "web")) as running:
        yield running


@pytest.fixture(scope="module")
def session(browser, server):
    with watched_page(browser, server.url) as page:
        sign_in(page, "admin", server.password)
        return page.context.storage_state()


@pytest.fixture
def page(browser, session, server):
    with watched_page(browser, server.url, storage_state=session) as page:
        yield page


def address(page, name):
    page.goto("/admin/")
    return page.get_by_role("link", name=name).first.get_attribute("href").rsplit("/", 2)[0]


def type_at(page, selector, text=""):
    """Reach a control with the Tab key alone, and type."""
    for _ in range(120):
        if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
            return page.keyboard.type(text)
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {selector}")


def test_a_first_test_goes_live_by_keyboard_and_the_pages_own_code(page, server):
    page.goto(f"{EXPERIMENTS}/add/")
    type_at(page, "#id_name", "First")
    type_at(page, "[data-add]", "\nBlue")
    type_at(page, "#id_event", "purchase")
    type_at(page, "#id_baseline", "5")
    type_at(page, "#id_daily_units", "20\n")
    page.get_by_text("Your traffic is too small").wait_for()
    type_at(page, "#code form button", "\n")
    page.get_by_text("Your new client key").wait_for()
    python, _, shell = page.locator("#code pre").all_text_contents()
    server.api("experiments/first/start")

    sdk = os.environ | {"PYTHONPATH": str(ROOT / "sdk/python"), "no_proxy": "127.0.0.1"}
    subprocess.run([sys.executable, "-c", python], env=sdk, check=True)
    page.get_by_text("6 of 6").wait_for()
    subprocess.run(["sh", "-c", shell.replace("user-42", "by-curl")], env=sdk, check=True)

    page.locator("#live tr", has_text="by-curl").get_by_text("Enrolled").wait_for()
    page.locator("#plan canvas").wait_for()
    assert page.locator(".ma-methods tbody tr").count() == 7
    assert serious_violations(page) == []


@pytest.mark.node
def test_the_javascript_on_the_page_runs_as_it_is(page, server):
    server.launch("node", event="order", kind="sum")
    page.goto(f"{address(page, 'node')}/launch/")
    page.get_by_role("button", name="Create a key").click()
    page.get_by_text("Your new client key").wait_for()
    page.get_by_label("JavaScript").check()

    code = page.locator("#code pre:visible").inner_text()
    subprocess.run(["node", "--input-type=module", "-e", code], cwd=ROOT / "sdk/js", check=True)

    page.get_by_text("6 of 6").wait_for()


def test_conditions_are_built_without_json_and_markup_stays_text(page, server):
    page.goto(f"{EXPERIMENTS}/add/")
    page.evaluate(OPEN_FOLDS)
    page.select_option("#id_metric", "+", force=True)
    for field in ("name", "event", "arms-1-name", "arms-1-payload"):
        page.fill(f"#id_{field}", MARKUP)
    page.fill("#id_key", "built")
    page.fill("#id_baseline", "5")
    page.get_by_role("button", name="Move this arm up").last.click()
    page.get_by_role("button", name="Add a condition").click()
    page.keyboard.type(MARKUP)
    page.get_by_label("Comparison").select_option("in")
    page.get_by_label("Value", exact=True).fill("US, CA")
    page.get_by_role("button", name="Add a group").click()
    page.keyboard.type("age")
    page.get_by_label("Comparison").last.select_option("gte")
    page.get_by_label("Value", exact=True).last.fill("18")
    page.get_by_role("button", name="Save draft").click()
    page.locator("#live").wait_for()
    assert page.locator("main img").count() == 0

    page.goto(page.url.replace("launch", "edit"))
    assert page.locator("[aria-label=Attribute]").first.input_value() == MARKUP
    assert page.locator("main img").count() == 0
    stored = server.api("experiments/built", method="GET")
    assert stored["arms"][0]["payload"] == MARKUP
    assert stored["targeting"]["conditions"] == [
        {"attribute": MARKUP, "operator": "in", "value": ["US", "CA"]},
        {"match": "any", "conditions": [{"attribute": "age", "operator": "gte", "value": 18}]},
    ]


def test_the_builder_keeps_what_is_typed_and_leads_to_versions(page, server):
    def add(button, name, operator, value):
        page.get_by_role("button", name=button).last.click()
        page.keyboard.type(name)
        page.get_by_label("Comparison").last.select_option(operator)
        page.get_by_label("Value", exact=True).last.press_sequentially(value)

    page.goto("/admin/experiments/metric/add/")
    page.fill("#id_name", "Built")
    page.fill("#id_event", "purchase")
    add("Add a condition", "app_version", "gte", "2.10")
    add("Add a condition", "price", "gte", "2.10")
    add("Add a condition", "build", "lt", "3.20")
    page.get_by_role("button", name="Compare as versions").last.click()
    add("Add a condition", "city", "not_in", '"Paris, TX", Rome')
    add("Add a group", "mistake", "equals", "1")
    page.get_by_label("Remove this condition").last.click()
    page.get_by_label("How the conditions combine").select_option("any")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Built").click()
    assert page.get_by_label("Value", exact=True).last.input_value() == '"Paris, TX", Rome'
    (group,) = server.api("metrics/built", method="GET")["filters"]
    assert group["match"] == "any"
    assert [(one["attribute"], one["operator"], one["value"]) for one in group["conditions"]] == [
        ("app_version", "version_gte", "2.10"),
        ("price", "gte", "2.10"),
        ("build", "version_lt", "3.20"),
        ("city", "not_in", ["Paris, TX", "Rome"]),
    ]


def test_a_viewer_is_offered_nothing_that_changes_anything(page, browser, server):
    server.launch("watched")
    watched = address(page, "watched")
    page.goto("/admin/auth/user/add/")
    page.fill("#id_username", "vera")
    page.get_by_label("Viewer").check()
    page.get_by_role("button", name="Add and get").click()
    link = page.inner_text("#secret")

    with browser.new_context(base_url=server.url) as context:
        viewer = context.new_page()
        viewer.goto(link)
        assert serious_violations(viewer) == []
        for field in viewer.locator("[type=password]").all():
            field.fill("a long new phrase")
        viewer.keyboard.press("Enter")
        viewer.get_by_text("Your password is set").wait_for()
        assert serious_violations(viewer) == []
        sign_in(viewer, "vera", "a long new phrase")
        for tab in ("results", "edit", "launch"):
            viewer.goto(f"{watched}/{tab}/")
            assert viewer.locator(CHANGING).count() == 0
            assert viewer.locator("a[href*='/do/'], a[href$='/add/']").count() == 0
        token = viewer.locator("[name=csrfmiddlewaretoken]").first.input_value()
        pause = f"{watched}/do/pause/"
        reply = context.request.post(pause, form={"csrfmiddlewaretoken": token})
        assert (reply.status, "CSRF" in reply.text()) == (403, False)

    assert server.api("experiments/watched", method="GET")["status"] == "running"


def test_wrong_passwords_are_throttled_across_connections(browser, server):
    for _ in range(5):
        with browser.new_context(base_url=server.url) as context:
            context.request.get("/admin/login/")
            token = context.cookies()[0]["value"]
            form = {"username": "nobody", "password": "wrong", "csrfmiddlewaretoken": token}
            status = context.request.post("/admin/login/", form=form).status

    assert status == 429


def test_axe_finds_nothing_serious_in_the_dark(page, server):
    server.launch("checked", tags=["tag"])
    page.emulate_media(color_scheme="dark")
    lists = [f"/admin/experiments/{name}/" for name in ("metric", "apikey")] + ["/admin/auth/user/"]
    faults = []

    for path in (f"{address(page, 'checked')}/edit/", lists[0], *(f"{one}add/" for one in lists)):
        page.goto(path)
        page.evaluate(OPEN_FOLDS)
        faults += serious_violations(page)

    assert faults == []
