import pytest
from django.contrib.auth import login, logout
from django.contrib.auth.models import User
from django.http import HttpResponse
from django.urls import path

from manyarm_sdk.django import get_client
from tests.sdk.relay import CASES

pytestmark = [pytest.mark.django_db, pytest.mark.urls(__name__)]


def sign_in(request):
    user, _ = User.objects.get_or_create(pk=7, username="ada")
    login(request, user, backend="django.contrib.auth.backends.ModelBackend")
    return HttpResponse()


def correct(request):
    request.manyarm.track("purchase", 20, id=7, experiment="checkout", replace=True)
    return HttpResponse()


urlpatterns = [
    path("correct", correct),
    path("arm", lambda request: HttpResponse(request.manyarm.assign("checkout").arm)),
    path("buy", lambda request: HttpResponse(request.manyarm.track("purchase", 25))),
    path("plain", lambda request: HttpResponse()),
    path("in", sign_in),
    path("out", lambda request: HttpResponse(logout(request))),
]


@pytest.fixture(autouse=True)
def _site(settings, stub):
    settings.MANYARM = {"URL": stub.url, "KEY": "key", "TIMEOUT": 10}
    settings.MIDDLEWARE = [
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "manyarm_sdk.django.ManyarmMiddleware",
    ]
    yield
    restart()


def restart():
    get_client().close()
    get_client.cache_clear()


def test_a_visitor_is_one_unit_until_they_sign_in_and_another_after_they_leave(client, stub):
    for page in ("arm", "arm", "in", "arm", "buy", "out", "arm"):
        client.get(f"/{page}")
    get_client().flush()
    first, again, signed_in, stranger = (item["unit"] for item in stub.sent("assign"))
    assert first == again != stranger
    assert signed_in == stub.sent("observations")[0]["unit"] == "7"
    assert stub.sent("links") == [{"anonymous": first, "unit": "7"}]


def test_only_a_page_that_uses_an_experiment_sets_a_cookie_and_is_private(client):
    plain, tested = client.get("/plain"), client.get("/arm")
    assert not plain.cookies
    assert "Cache-Control" not in plain
    assert tested.cookies["manyarm"]["httponly"]
    assert tested["Cache-Control"] == "private"


def test_the_cookie_keeps_a_local_arm_through_a_restart_and_new_weights(client, stub, settings):
    settings.MANYARM = {**settings.MANYARM, "LOCAL": True}
    stub.experiments = [{**CASES["experiment"], "weights": [0, 1, 0], "has_units": True}]
    assert client.get("/arm").text == "green"
    restart()
    stub.experiments[0] |= {"weights": [1, 0, 0], "period": 2}
    assert client.get("/arm").text == "green"
    assert stub.sent("assign") == []


def test_turning_local_evaluation_on_moves_no_returning_visitor(client, stub, settings):
    assert client.get("/arm").text == "green"
    restart()
    settings.MANYARM = {**settings.MANYARM, "LOCAL": True}
    stub.experiments = [{**CASES["experiment"], "weights": [1, 0, 0], "has_units": True}]
    assert client.get("/arm").text == "green"


def test_a_view_corrects_an_observation(client, stub):
    client.get("/correct")
    get_client().flush()
    (sent,) = stub.sent("observations")
    assert (sent["id"], sent["experiment"], sent["replace"]) == ("7", "checkout", True)
