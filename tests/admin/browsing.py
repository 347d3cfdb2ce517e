"""A browser page that notices what a person would not forgive."""

from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe


@contextmanager
def watched_page(browser, address, **options):
    """Fails on a console error, an uncaught exception, a dialog or a request to another host."""
    faults = []

    def check_host(request):
        if not request.url.startswith((f"{address}/", "data:")):
            faults.append(f"requested {request.url}")

    with browser.new_context(base_url=address, **options) as context:
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("request", check_host)
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append("a dialog opened"), dialog.dismiss()))
        yield page
    assert faults == []


def sign_in(page, name, password):
    page.goto("/admin/")
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Log in").click()
    page.get_by_role("heading", name="Experiments", exact=True, level=1).wait_for()


def serious_violations(page):
    found = Axe().run(page, options={"resultTypes": ["violations"]}).response["violations"]
    return [
        (one["id"], one["nodes"][0]["html"])
        for one in found
        if one["impact"] in ("serious", "critical")
    ]
