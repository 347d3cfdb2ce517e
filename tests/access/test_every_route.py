"""Every route, as every role and every scope of key. A new route fails here until it is listed."""

import re
from uuid import UUID

import pytest
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import get_resolver
from django.utils import timezone

from experiments.access import roles
from experiments.models import ApiKey, ExclusionGroup, LinkedId, Tag
from experiments.models.imports import Import, Upload
from experiments.models.reports import Channel, Delivery, Message, Schedule, ShareLink
from experiments.models.sources import Source
from tests.factories import make_key, make_running
from tests.metrics.rows import fill, update

SCOPES = ("anyone", "client", "server", "admin")
ROLES = ("anyone", "signed in", "viewer", "manager", "administrator")
# The least key that each route needs. {a,b} lists alternatives, and * is a parameter.
KEYED = """
    anyone  healthz{,/updates}  api/{schema,docs}  shared/*  unsubscribe/*
    client  api/v1/{assign,assign/batch,observations,links}  ofrep/v1/evaluate/flags{,/*}
    client  v1/{batch,import,import/}
    server  api/v1/{config,exposures,links/undo}  metrics
    admin   api/v1/metric-previews
    admin   api/v1/{metrics,experiments,imports,schedules,channels,deliveries}{,/*}
    admin   api/v1/imports/*/undo  api/v1/sources{,/*,/*/test,/*/pulls}
    admin   api/v1/{groups,groups/*,erasures}
    admin   api/v1/experiments/*/{start,pause,resume,close,rollback,archive,restore,stop,arms}
    admin   api/v1/experiments/*/{retire,results,updates,history,dismiss,export/*,shares,shares/*}
    admin   api/v1/experiments/*/{suspects,rulings,rulings/*}
    admin   api/v1/{schedules/*/preview,schedules/*/send,channels/*/test,channels/*/secret}
    admin   api/v1/deliveries/*/retry
"""
# The least role that may open each page, then the least that may post to it.
PAGES = """
    anyone anyone  {,sso/begin,sso/callback}  admin/{login,logout,password,password/*/*}/
    signed_in signed_in  admin/{,password_change/,password_change/done/,jsi18n/,search/}
    signed_in signed_in  ~/experiment/
    viewer viewer  ~/{activity,exclusiongroup,metric,tag,channel,delivery,schedule}/
    viewer viewer  ~/experiment/{*/,*/results/,*/results/*/,*/updating/}
    viewer viewer  ~/experiment/*/{timeline,history}/
    viewer viewer  ~/experiment/*/launch/{,live/,plan/,simulation/}
    viewer viewer  ~/{delivery/*,schedule/*/preview}/
    manager manager  ~/{experiment/lookup,import/export/*/*,import/*}/
    viewer manager  ~/experiment/*/values/
    manager manager  ~/experiment/*/values/*/undo/
    viewer manager  ~/{channel,schedule}/*/change/
    manager manager  ~/{exclusiongroup,metric,tag}/*/change/  ~/metric/{,*/}preview/
    viewer manager  ~/{experiment/*/edit,import,sharelink/experiment/*}/
    manager manager  ~/{exclusiongroup,metric,tag,channel,schedule}/{add,*/delete}/
    manager manager  ~/experiment/{add,baseline,remove-demo,lookup/unlink/*,*/duplicate,*/do/*}/
    manager manager  ~/experiment/*/launch/{key,adopt}/
    manager manager  ~/import/{upload/*,*/undo,analyze,analyze/*}/  ~/apikey/{,add/}
    manager manager  ~/{channel/*/test,channel/*/secret,delivery/*/retry,sharelink/*/revoke}/
    manager manager  ~/schedule/*/{send,pause,resume}/
    manager manager  ~/source/{,*/,*/pull/}
    administrator administrator  ~/source/{add,*/change,*/delete}/
    administrator administrator  ~/apikey/*/{change,revoke}/  admin/erase/
    administrator administrator  admin/auth/user/{,add/,*/change/,*/password/}
"""
# Django's own helpers and the catch-alls, by an address that each serves.
PATTERNS = {
    "admin/autocomplete/": "/admin/autocomplete/?app_label=experiments&model_name=experiment"
    "&field_name=owner",
    "admin/r/*/*/": "/admin/r/1/1/",
    "admin/^(?P*experiments|auth)/$": "/admin/auth/",
    "admin/(?P*.*)$": "/admin/nothing/",
    "^(?:api|ofrep)/": "/api/nothing",
}
SECRETS = ("hidden-attribute", "hidden-tester", "hidden-hypothesis", "hidden-hook")
WRITES = re.compile(r'\s*(INSERT|UPDATE|DELETE)\b(?!( INTO| FROM)? "(django_session|axes_))')


def spelled_out(pattern):
    if not (found := re.search(r"\{(.*?)\}", pattern)):
        return [pattern.replace("~", "admin/experiments")]
    choices = found[1].split(",")
    return [r for one in choices for r in spelled_out(pattern.replace(found[0], one, 1))]


def table(text, columns):
    lines = [line.split() for line in text.strip().splitlines()]
    return {
        route: [word.replace("_", " ") for word in words[:columns]]
        for words in lines
        for pattern in words[columns:]
        for route in spelled_out(pattern)
    }


def routes(patterns=None, prefix=""):
    for entry in get_resolver().url_patterns if patterns is None else patterns:
        if hasattr(entry, "url_patterns"):
            yield from routes(entry.url_patterns, prefix + str(entry.pattern))
        else:
            yield prefix + str(entry.pattern)


def short(route):
    return re.sub(r"<.*?>", "*", route)


@pytest.fixture
def addresses(db):
    """For each route, an address of it at which something exists."""
    now = timezone.now()
    rule = {"attribute": "hidden-attribute", "operator": "is_not_set"}
    experiment = make_running(
        hypothesis="hidden-hypothesis",
        targeting={"match": "all", "conditions": [rule]},
        testers=[{"unit": "hidden-tester", "arm": "green"}],
    )
    fill(experiment, [3, 5], units=20)
    content = dict.fromkeys(("kind", "title", "summary"), "report")
    content |= {"at": now.isoformat(), "time_zone": "UTC"}
    message = Message.objects.create(key="one", created_at=now, subject="One", content=content)
    made = {
        "experiment": experiment,
        "update": update(experiment, 48),
        "metric": experiment.metric,
        "exclusiongroup": ExclusionGroup.objects.create(key="group", name="Group"),
        "tag": Tag.objects.create(name="tag"),
        "apikey": ApiKey.objects.create(name="key"),
        "user": User.objects.create_user("someone"),
        "schedule": Schedule.objects.create(name="Weekly"),
        # Private addresses are not allowed for it, so a test message is refused unsent.
        "channel": Channel.objects.create(kind="webhook", url="http://127.0.0.1/hidden-hook"),
        "delivery": Delivery.objects.create(message=message, queued_at=now, uuid=UUID(int=1)),
        "sharelink": ShareLink.objects.create(
            experiment=experiment, created_at=now, expires_at=now
        ),
        "import": Import.objects.create(kind="links", created_at=now, updated_at=now),
        "source": Source.objects.create(
            key="checkout", record=Import.objects.create(created_at=now, updated_at=now)
        ),
        "unlink": LinkedId.objects.create(unit="visitor", person="visitor"),
        "upload": Upload.objects.create(name="file", created_at=now),
    }
    names = {"key": "checkout", "action": "pause", "kind": "assignments", "token": "wrong"}
    owners = made | {"export": experiment, "analyze": made["upload"], "results": made["update"]}

    def address(route):
        def value(found):
            if found[1] in ("int", "uuid"):
                owner = owners.get(route[: found.start()].split("/")[-2].removesuffix("s"))
                return str(UUID(int=1) if found[1] == "uuid" else owner.pk if owner else 1)
            return names.get(found[2], "x")

        return "/" + re.sub(r"<(?:(\w+):)?(\w+)>", value, route)

    return {short(route): address(route) for route in routes()}


def attempt(client, method, address):
    """Whether it was let in, whether it wrote, and the reply's text. It is then undone."""
    with transaction.atomic(), CaptureQueriesContext(connection) as queries:
        cookies = client.cookies.copy()
        kind = "application/x-www-form-urlencoded" if "/admin/" in address else "application/json"
        response = client.generic(method, address, "", kind)
        text = response.getvalue().decode(errors="replace")
        client.cookies.update(cookies)  # signing out is one of the routes
        transaction.set_rollback(True)
    assert response.status_code != 500, (method, address)
    to_sign_in = response.get("Location", "").startswith("/admin/login/?next=")
    admitted = response.status_code not in (401, 403) and not to_sign_in
    wrote = any(WRITES.match(query["sql"]) for query in queries)
    return None if response.status_code == 405 else admitted, wrote, text


def test_every_route_is_listed_here():
    assert set(map(short, routes())) == {*table(KEYED, 1), *table(PAGES, 2), *PATTERNS}


def person(role):
    client = Client()
    if role != "anyone":
        user = User.objects.create_user(role, is_staff=True)
        if role != "signed in":
            roles.give_role(user, list(roles.ROLES.values())[ROLES.index(role) - 2])
        client.force_login(user)
    return client


@pytest.mark.parametrize("scope", SCOPES)
def test_a_key_opens_the_routes_of_its_scope_and_no_others(addresses, scope):
    # An administrator's session must count for nothing here.
    client = person("administrator")
    if scope != "anyone":
        client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {make_key(scope)}"
    wrong = []
    for route, (least,) in table(KEYED, 1).items():
        allowed = SCOPES.index(scope) >= SCOPES.index(least)
        for method in ("GET", "POST", "PUT", "PATCH", "DELETE"):
            if route == "api/schema" and scope != "anyone":
                continue  # slow to build
            admitted, wrote, text = attempt(client, method, addresses[route])
            leaked = scope in ("anyone", "client") and any(secret in text for secret in SECRETS)
            if admitted not in (allowed, None) or (wrote and not allowed) or leaked:
                wrong.append((method, route, admitted, wrote, leaked))
    assert not wrong, "\n".join(map(str, wrong))


@pytest.mark.parametrize("role", ROLES)
def test_a_role_opens_its_pages_and_no_others(addresses, role):
    # An admin key must count for nothing here.
    client = person(role)
    client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {make_key()}"
    rank, wrong = ROLES.index(role), []
    for route, least in table(PAGES, 2).items():
        for method, needed in zip(("GET", "POST"), least, strict=True):
            allowed = rank >= ROLES.index(needed)
            admitted, wrote, text = attempt(client, method, addresses[route])
            may_write = allowed and method == "POST" and rank >= ROLES.index("manager")
            hidden = SECRETS if rank < ROLES.index("viewer") else ["hidden-hook"]
            leaked = any(secret in text for secret in hidden)
            if admitted not in (allowed, None) or (wrote and not may_write) or leaked:
                wrong.append((method, route, admitted, wrote, leaked))
    assert not wrong, "\n".join(map(str, wrong))


@pytest.mark.parametrize("role", ROLES[:-1])
def test_djangos_own_routes_give_nothing_away(addresses, role):
    client = person(role)
    for address in PATTERNS.values():
        _, wrote, text = attempt(client, "GET", address)
        assert not wrote
        assert not any(secret in text for secret in (*SECRETS, "someone"))


def test_what_a_client_key_can_fetch_holds_no_rules_testers_or_results(addresses, api_as):
    client, context = api_as("client"), {"context": {"targetingKey": "ada"}}
    for address, body in (
        ("/api/v1/assign", {"experiment": "checkout", "unit": "ada"}),
        ("/ofrep/v1/evaluate/flags", context),
        ("/ofrep/v1/evaluate/flags/checkout", context),
    ):
        response = client.post(address, body)
        assert response.status_code == 200
        assert not any(word in response.text for word in (*SECRETS, "weight", "salt", "chance"))
    assert "hidden-attribute" in api_as("server").get("/api/v1/config").text
