import base64

import pytest
from django.utils import timezone

from experiments.access.keys import revoke_key
from experiments.api import access
from experiments.models import ApiKey
from tests.factories import ACTOR, make_key

ASSIGN = {"experiment": "checkout", "unit": "ann"}
SHOP = "https://shop.example.com"


def test_a_key_is_stored_hashed_and_stops_working_once_revoked(db, client):
    secret = make_key("client")
    assert secret not in str(ApiKey.objects.values().get())
    basic = base64.b64encode(f"{secret}:".encode()).decode()
    ways = [
        {"Authorization": f"Bearer {secret}"},
        {"Authorization": f"Basic {basic}"},
        {"X-API-Key": secret},
    ]

    def statuses():
        return {
            client.post("/api/v1/assign", ASSIGN, "application/json", headers=way).status_code
            for way in ways
        }

    assert statuses() == {200}
    revoke_key(ApiKey.objects.get(), ACTOR, timezone.now())
    assert statuses() == {401}


@pytest.mark.parametrize("scope", ["client", "server"])
def test_only_an_admin_key_reads_experiments(api_as, scope):
    response = api_as(scope).get("/api/v1/experiments")
    assert response.status_code == 403
    assert "admin scope" in response.json()["error"]


def test_a_client_key_works_only_from_its_origins(api_as, client):
    preflight = client.options("/api/v1/assign", headers={"Origin": SHOP})
    assert "Authorization" in preflight["Access-Control-Allow-Headers"]
    shop = api_as("client", origins=["HTTPS://Shop.example.com:443/"])
    allowed = shop.post("/api/v1/assign", ASSIGN, headers={"Origin": SHOP})
    assert (allowed.status_code, allowed["Access-Control-Allow-Origin"]) == (200, SHOP)
    refused = shop.post("/api/v1/assign", ASSIGN, headers={"Origin": "https://other.example.com"})
    assert refused.status_code == 403
    assert "Access-Control-Allow-Origin" not in refused


def test_a_page_cannot_read_replies_with_a_secret_key(api):
    response = api.post("/api/v1/assign", ASSIGN, headers={"Origin": SHOP})
    assert "Access-Control-Allow-Origin" not in response


def test_a_public_key_past_its_rate_is_told_when_to_retry(api_as, settings, monkeypatch):
    monkeypatch.setattr(access, "_paid_until", {})
    settings.MANYARM_CLIENT_RATE = 1
    batch = {"requests": [ASSIGN] * 500}
    public, secret = api_as("client"), api_as("server")
    assert public.post("/api/v1/assign/batch", batch).status_code == 200
    refused = public.post("/api/v1/assign", ASSIGN)
    assert refused.status_code == 429
    assert 300 < int(refused["Retry-After"]) <= 440
    assert [secret.post("/api/v1/assign/batch", batch).status_code for _ in "12"] == [200, 200]


def test_an_oversized_form_is_refused_unread(db, client):
    assert client.post("/admin/login/", CONTENT_LENGTH=str(2**30)).status_code == 413
