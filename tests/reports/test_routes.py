from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from django.utils import timezone

from experiments.models.reports import Channel, Schedule, ShareLink
from tests.factories import make_draft
from tests.reports.helpers import make_updated, work
from tests.reports.receivers import SECRET_PATH

NEW = {"name": "Weekly", "addresses": ["ana@example.com"]}


@pytest.mark.parametrize("route", ["schedules", "channels", "deliveries", "experiments/a/shares"])
def test_only_an_admin_key_may_look(api_as, client, route):
    assert client.get(f"/api/v1/{route}").status_code == 401
    assert api_as("server").get(f"/api/v1/{route}").status_code == 403


def test_a_schedule_from_making_to_deleting(api, receiver, mailoutbox):
    make_updated()
    hook = {"name": "Ours", "kind": "webhook", "url": receiver.url, "allow_private": True}
    channel = api.post("/api/v1/channels", hook).json()
    values = {"experiment": "checkout", "time": "7:30", "time_zone": "Asia/Tokyo"}
    made = api.post("/api/v1/schedules", NEW | values | {"channels": [channel["id"]]}).json()
    assert made["next_report_at"].endswith("T22:30:00Z")
    path = f"/api/v1/schedules/{made['id']}"
    paused = api.patch(path, {"paused": True}).json()
    assert paused == made | {"paused": True, "next_report_at": None}
    assert api.get("/api/v1/schedules").json()["results"] == [paused]
    assert api.get(f"{path}/preview").json()["experiments"][0]["key"] == "checkout"

    receiver.answers.append((410, {}, b""))
    assert api.post(f"{path}/send").status_code == 202
    work(timezone.now())
    (failed,) = api.get("/api/v1/deliveries?state=failed").json()["results"]
    assert "410" in failed["errors"][0]["text"]
    assert api.post(f"/api/v1/deliveries/{failed['id']}/retry").status_code == 202
    work(timezone.now())
    assert (len(mailoutbox), receiver.requests[1].headers["webhook-id"]) == (1, failed["id"])
    assert api.delete(path).status_code == 204
    kept = api.get(f"/api/v1/deliveries/{failed['id']}").json()
    assert (kept["state"], kept["content"]) == ("sent", receiver.requests[1].json["data"])


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"addresses": []}, "at least one address"),
        ({"addresses": ["ana@"]}, "not an email address"),
        ({"time_zone": "../../etc/passwd"}, "not a time zone"),
        ({"time": "25:00"}, "$.time"),
        ({"experiment": "nope"}, "no experiment 'nope'"),
        ({"experiment": "checkout", "tag": "growth"}, "not both"),
        ({"channels": [9]}, "no channel 9"),
        ({"frequency": "never"}, "send nothing"),
        ({"name": "a\0"}, "NUL"),
    ],
)
def test_a_wrong_schedule_is_refused_with_its_cause(api, values, words):
    make_draft(tags=["growth"])
    response = api.post("/api/v1/schedules", NEW | values)
    assert response.status_code == 400
    assert words in response.json()["error"]
    assert not Schedule.objects.exists()


@pytest.mark.parametrize(
    "url",
    [
        "file:///a",
        "example.test/a",
        "http://a:b@example.test/",
        "http://[",
        "http://a..b",
        "http://a:x",
    ],
)
def test_a_wrong_url_is_refused(api, url):
    response = api.post("/api/v1/channels", {"name": "A", "kind": "slack", "url": url})
    assert (response.status_code, list(response.json()["fields"])) == (400, ["url"])


def test_a_secret_is_given_once_and_a_url_never(api):
    values = {"name": "A", "kind": "webhook", "url": f"https://example.test{SECRET_PATH}"}
    made = api.post("/api/v1/channels", values).json()
    path = f"/api/v1/channels/{made['id']}"
    assert made["secret"] == Channel.objects.get().secret
    for response in (api.get(path), api.get("/api/v1/channels"), api.patch(path, {"name": "B"})):
        assert "example.test" in response.text
        assert not any(secret in response.text for secret in (SECRET_PATH, "whsec_"))
    assert made["secret"] != api.post(f"{path}/secret").json()["secret"]


def test_a_shared_link_opens_until_it_expires_or_is_revoked(api, client):
    experiment, path = make_updated(name="<b>Checkout"), "/api/v1/experiments/checkout/shares"
    kept, revoked, expired = (api.post(path, {"days": 2}).json() for _ in range(3))
    assert api.delete(f"{path}/{revoked['id']}").status_code == 204
    ShareLink.objects.filter(pk=expired["id"]).update(expires_at=timezone.now() - timedelta(0, 1))
    page, *closed = (client.get(urlsplit(link["url"]).path) for link in (kept, revoked, expired))
    assert experiment.snapshot.verdict_text.partition(",")[0].partition(": ")[2] in page.text
    assert "&lt;b&gt;Checkout" in page.text
    assert "/admin/" not in page.text
    assert (page["Cache-Control"], page["Referrer-Policy"]) == ("no-store", "no-referrer")
    assert [(one.status_code, "Checkout" in one.text) for one in closed] == [(404, False)] * 2
    assert client.post(urlsplit(kept["url"]).path).status_code == 405
    assert api.post(path, {"days": 366}).status_code == 400
