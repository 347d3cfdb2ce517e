"""The admin in a browser, behind a real nginx that adds TLS."""

import json
import re
import ssl
from http.client import HTTPConnection, HTTPSConnection
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from experiments.transfer.uploads import MAX_UPLOAD_BYTES
from tests.admin.browsing import sign_in, watched_page
from tests.admin.first_experiment import accept_invitation, invite
from tests.certificates import Authority
from tests.nginx import documented_servers, tls_proxy
from tests.reports.receivers import mail_server
from tests.servers import Server, free_port
from tests.system.rig import WEB_ONLY

pytestmark = [pytest.mark.browser, pytest.mark.nginx]
LINK = re.compile(r"https?://[^\s\"<>]+")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, port, plain_port = tmp_path_factory.mktemp("proxy"), free_port(), free_port()
    authority, url = Authority(folder), f"https://localhost:{port}"
    authority.write_certificate("localhost", folder / "site.pem")
    with (
        mail_server() as mailbox,
        Server(
            folder, WEB_ONLY, MANYARM_URL=url, EMAIL_URL=f"smtp://127.0.0.1:{mailbox.port}"
        ) as server,
        tls_proxy(folder, server.url, folder / "site.pem", port, plain_port),
    ):
        trust = ssl.create_default_context(cafile=authority.path)
        yield SimpleNamespace(
            url=url,
            server=server,
            mailbox=mailbox,
            secure=lambda: HTTPSConnection("localhost", port, context=trust),
            plain=lambda: HTTPConnection("localhost", plain_port),
        )


def new_page(browser, site):
    # Chromium cannot be told of one more authority. `site.secure` does check the certificate.
    return watched_page(browser, site.url, ignore_https_errors=True)


@pytest.fixture(scope="module")
def page(browser, site):
    with new_page(browser, site) as page:
        sign_in(page, "admin", site.server.password)
        yield page


@pytest.fixture(scope="module")
def api(site):
    """Posts through the proxy. An experiment is under way."""

    def post(path, body=None):
        headers = {"Authorization": f"Bearer {site.server.key()}"}
        reply = ask(site.secure(), "POST", f"/api/v1/{path}", json.dumps(body or {}), headers)
        assert reply.status < 300, reply.body
        return json.loads(reply.body)

    post("metrics", {"key": "buy", "name": "Buy", "event": "buy", "kind": "conversion"})
    values = {"key": "checkout", "name": "Checkout", "metric": "buy", "practical_difference": 0.01}
    post("experiments", values | {"arms": [{"key": "control"}, {"key": "green"}]})
    post("experiments/checkout/start")
    return post


def ask(connection, method, path, body=None, headers=()):
    connection.request(method, path, body, dict(headers))
    reply = connection.getresponse()
    reply.body = reply.read().decode()
    connection.close()
    return reply


def test_plain_http_leads_to_https_which_asks_to_be_remembered(site):
    assert ask(site.plain(), "GET", "/admin/?a=1").headers["Location"] == f"{site.url}/admin/?a=1"
    reply = ask(site.secure(), "GET", "/admin/", headers={"X-Forwarded-Proto": "http"})
    assert reply.headers["Location"] == "/admin/login/?next=/admin/"
    assert "max-age=31536000" in reply.headers["Strict-Transport-Security"]


def test_a_request_that_goes_round_the_proxy_gets_no_page(site):
    reply = ask(HTTPConnection("127.0.0.1", site.server.port), "GET", "/admin/login/")
    assert (reply.status, reply.headers["Location"][:8]) == (301, "https://")


def test_every_cookie_is_secure(page):
    cookies = {cookie["name"]: cookie for cookie in page.context.cookies()}
    assert cookies.keys() == {"manyarm_session", "manyarm_csrf", "manyarm_browser"}
    assert all(cookie["secure"] for cookie in cookies.values())
    assert cookies["manyarm_session"]["httpOnly"]


def test_a_form_needs_its_token_and_the_sites_own_origin(page, site):
    cookies = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}

    def add_tag(origin, token):
        headers = {
            "Cookie": "; ".join(f"{name}={value}" for name, value in cookies.items()),
            "Content-Type": "application/x-www-form-urlencoded",
            "Origin": origin,
        }
        form = urlencode({"name": "growth", "csrfmiddlewaretoken": token})
        return ask(site.secure(), "POST", "/admin/experiments/tag/add/", form, headers).status

    token = cookies["manyarm_csrf"]
    assert add_tag(site.url, "") == 403
    assert add_tag("https://other.test", token) == 403
    assert add_tag(site.url.replace("https", "http"), token) == 403
    assert add_tag(site.url, token) == 302


def test_a_new_person_gets_in_by_the_link_in_their_mail(browser, page, site):
    invite(page, "bo@example.com", "Viewer")
    (link,) = LINK.findall(site.mailbox.messages[-1].get_content())
    assert link.startswith(f"{site.url}/admin/password/")
    assert link in page.content()

    with new_page(browser, site) as theirs:
        accept_invitation(theirs, link, "bo@example.com")


def test_a_reports_links_open_and_its_unsubscribe_button_works(page, site, api):
    site.server.command("report", "--to", "cy@example.com")
    message = site.mailbox.messages[-1]
    links = set(LINK.findall(message.get_body(["plain"]).get_content()))
    links |= set(re.findall(r'href="([^"]+)"', message.get_body(["html"]).get_content()))
    assert len(links) >= 2
    for link in links:
        assert link.startswith(f"{site.url}/")
        assert page.goto(link).status == 200

    (link,) = LINK.findall(message["List-Unsubscribe"])
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    path = link.removeprefix(site.url)
    assert ask(site.secure(), "POST", path, "List-Unsubscribe=One-Click", form).status == 200


def test_shared_links_and_the_code_to_copy_have_the_public_address(page, site, api):
    link = api("experiments/checkout/shares")["url"]
    assert "Checkout" in ask(site.secure(), "GET", link.removeprefix(site.url)).body
    page.goto("/admin/")
    address = page.get_by_role("link", name="Checkout").first.get_attribute("href")
    page.goto(f"{address.rsplit('/', 2)[0]}/launch/")
    expect(page.locator("#code pre").first).to_contain_text(site.url)


def test_the_proxy_lets_large_bodies_through(api):
    item = {"unit": "ann", "event": "buy", "properties": {"text": "x" * 1000}}
    assert api("observations", {"observations": [item] * 2000})["accepted"] == 2000
    megabytes = re.search(r"client_max_body_size (\d+)m", documented_servers({}))[1]
    assert int(megabytes) * 2**20 > MAX_UPLOAD_BYTES
