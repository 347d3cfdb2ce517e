"""Against an OpenID Connect provider on loopback."""

import subprocess
import sys

import pytest
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.test import Client

from experiments.access import roles, sign_on
from tests.access.provider import CLIENT, SECRET, Provider, new_key
from tests.servers import ROOT, free_port

VERIFIED = {"email": "ada@example.com", "email_verified": True}


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider
        provider.shutdown()


@pytest.fixture(autouse=True)
def _set_up(db, settings, provider, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    settings.MANYARM_OIDC_ISSUER = provider.issuer
    settings.MANYARM_OIDC_CLIENT_ID, settings.MANYARM_OIDC_CLIENT_SECRET = CLIENT, SECRET
    settings.MANYARM_OIDC_DOMAINS = ["example.com"]


@pytest.fixture
def callback(client, provider):
    def visit(claims, wanted="/admin/", **options):
        there = client.get("/sso/begin", {"next": wanted})["Location"]
        return provider.sign_in(there, claims, **options)

    return visit


@pytest.fixture
def administrator():
    user = User.objects.create_user("boss", "Ada@example.com")
    roles.give_role(user, roles.ADMINISTRATOR)
    return user


def test_a_new_person_becomes_a_viewer_and_lands_where_they_were_going(client, callback):
    assert client.get(callback(VERIFIED, wanted="/admin/?q=x"))["Location"] == "/admin/?q=x"
    user = get_user(client)
    assert (user.email, roles.role_of(user)) == ("ada@example.com", roles.VIEWER)
    assert not user.has_usable_password()
    assert client.get("/admin/").status_code == 200


def test_a_person_keeps_their_account_when_their_address_changes(client, callback):
    client.get(callback(VERIFIED | {"sub": "ada"}))
    client.logout()
    client.get(callback({"email": "new@example.org", "sub": "ada"}))
    assert get_user(client) == User.objects.get()


def test_a_verified_address_opens_the_account_that_holds_it(client, callback, administrator):
    client.get(callback(VERIFIED))
    assert get_user(client) == administrator


@pytest.mark.parametrize("flag", [{}, {"email_verified": False}, {"email_verified": "false"}])
def test_an_unverified_address_never_does(client, callback, administrator, settings, flag):
    claims = {"email": "ada@example.com", "preferred_username": "boss", **flag}
    assert client.get(callback(claims)).status_code == 403
    settings.MANYARM_OIDC_DOMAINS = ["*"]
    client.get(callback(claims))
    user = get_user(client)
    assert (user.username, user.email, roles.role_of(user)) == ("boss-2", "", roles.VIEWER)


@pytest.mark.parametrize(
    ("claims", "opens"),
    [
        ({}, False),
        ({"hd": "other.example"}, False),
        ({"hd": "example.com", "email_verified": False}, False),
        ({"hd": "example.com"}, True),
        ({"email": "ada@gmail.com"}, True),
    ],
)
def test_google_speaks_only_for_addresses_that_it_manages(
    client, callback, administrator, provider, monkeypatch, claims, opens
):
    monkeypatch.setattr(sign_on, "GOOGLE", provider.issuer)
    claims = VERIFIED | claims
    User.objects.update(email=claims["email"])
    assert client.get(callback(claims)).status_code == (302 if opens else 403)
    assert (get_user(client) == administrator) == opens


def test_a_personal_google_account_that_got_in_before_no_longer_does(
    client, callback, administrator, provider, monkeypatch
):
    monkeypatch.setattr(sign_on, "GOOGLE", provider.issuer)
    administrator.identities.create(issuer=provider.issuer, subject="outsider")
    assert "not managed" in client.get(callback(VERIFIED | {"sub": "outsider"})).text


@pytest.mark.parametrize(
    ("mark", "opens"), [(True, True), ("1", True), (False, False), ("0", False)]
)
def test_entra_verifies_an_address_in_its_token(client, callback, administrator, mark, opens):
    client.get(callback({"email": "ada@example.com", "xms_edov": mark}))
    assert (get_user(client) == administrator) == opens


def test_a_name_that_only_the_token_has_is_kept(client, callback, provider, settings):
    settings.MANYARM_OIDC_DOMAINS = ["*"]
    address = callback({"sub": "bo", "preferred_username": "bo@example.com"})
    list(provider.grants.values())[-1]["userinfo"] = {"sub": "bo"}
    client.get(address)
    assert get_user(client).username == "bo"


def test_of_two_accounts_with_one_address_the_one_left_on_opens(client, callback, administrator):
    User.objects.create_user("twin", "ADA@example.com", is_active=False)
    client.get(callback(VERIFIED))
    assert get_user(client) == administrator


def test_a_reused_address_does_not_open_its_last_holders_account(client, callback, administrator):
    client.get(callback(VERIFIED))
    client.logout()
    assert "Another account" in client.get(callback(VERIFIED)).text
    assert get_user(client).is_anonymous


def test_people_of_other_domains_and_those_switched_off_are_refused(
    client, callback, administrator
):
    User.objects.update(is_active=False)
    for email in ("eve@notexample.com", "ada@example.com"):
        assert client.get(callback(VERIFIED | {"email": email})).status_code == 403
    assert User.objects.count() == 1
    assert get_user(client).is_anonymous


def test_only_the_browser_that_began_can_finish_and_only_once(client, callback):
    address = callback(VERIFIED, wanted="//example.org/")
    assert Client().get(address).status_code == 403
    assert client.get(address)["Location"] == "/admin/"
    assert client.get(address).status_code == 403


@pytest.mark.parametrize(
    "fault", [{"aud": "other"}, {"iss": "https://example.org"}, {"nonce": "old"}, {"exp": 1}, {}]
)
def test_a_token_that_is_not_for_us_now_from_our_provider_is_refused(client, callback, fault):
    address = callback(VERIFIED | fault, key=None if fault else new_key())
    assert client.get(address).status_code == 403
    assert not User.objects.exists()


def test_a_thin_token_is_filled_in_from_the_provider_for_the_same_person_only(client, callback):
    assert client.get(callback({}, userinfo=VERIFIED | {"sub": "other"})).status_code == 403
    client.get(callback({}, userinfo=VERIFIED))
    assert get_user(client).email == "ada@example.com"


def test_cancelling_or_a_provider_that_is_down_is_explained(client, settings):
    assert "cancelled" in client.get("/sso/callback?error=access_denied").text
    settings.MANYARM_OIDC_ISSUER = f"http://127.0.0.1:{free_port()}"
    assert "cannot be reached" in client.get("/sso/begin").text


def test_it_is_offered_only_when_set_up(client, settings):
    assert "/sso/begin" in client.get("/admin/login/").text
    settings.MANYARM_OIDC_ISSUER = ""
    assert "/sso/begin" not in client.get("/admin/login/").text
    assert client.get("/sso/begin").status_code == 404


def test_a_web_process_imports_neither_library_until_it_needs_it():
    code = (
        "import sys; sys.path[:0] = ['platform']; import manyarm.wsgi, manyarm.urls;"
        "sys.exit(bool({'authlib', 'prometheus_client'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


@pytest.mark.django_db
@pytest.mark.parametrize("issuer", ["", "https://id.example.com"])
def test_the_login_page_offers_sign_on_only_when_it_is_set_up(client, settings, issuer):
    settings.MANYARM_OIDC_ISSUER = issuer
    page = client.get("/admin/login/", {"next": "/admin/erase/"}).text
    assert ("/sso/begin?next=/admin/erase/" in page) == bool(issuer)
