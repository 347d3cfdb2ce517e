import pytest

from tests.always_on.carousel import Carousel
from tests.factories import make_metric, make_running

pytestmark = pytest.mark.django_db
URL = "/api/v1/experiments/carousel"


def put(api, *arms, url=URL):
    body = {"arms": [{"key": arm} if isinstance(arm, str) else arm for arm in arms]}
    return api.put(f"{url}/arms", body, content_type="application/json")


def test_one_call_sets_the_current_arms_and_a_repeat_changes_nothing(api):
    carousel = Carousel()
    reply = put(api, {"key": "d", "name": "Boots", "payload": {"id": 4}}, "c").json()
    assert [arm["key"] for arm in reply["arms"]] == ["c", "d"]
    assert (reply["weights"], reply["retired_arms"]) == ({"c": 0.5, "d": 0.5}, ["a", "b"])
    revision = carousel.experiment.revision
    assert put(api, "c", {"key": "d", "name": "Boots", "payload": {"id": 4}}).json() == reply
    assert carousel.experiment.revision == revision


def test_only_live_arms_count_toward_the_limit(api):
    Carousel()
    assert put(api, *(f"old-{n}" for n in range(100))).status_code == 200
    assert api.post(f"{URL}/arms", {"key": "one more"}).status_code == 400
    assert api.post(f"{URL}/retire", {"arm": "old-0"}).status_code == 200
    assert api.post(f"{URL}/arms", {"key": "one more"}).status_code == 201
    assert api.patch(URL, {"name": "Renamed"}).status_code == 200


@pytest.mark.parametrize(
    ("arms", "status", "words"),
    [
        ([], 400, "arms"),
        (["a", "a"], 400, "listed twice"),
        ([{"key": "a", "payload": 1}], 409, "two payloads"),
        ([{"key": "x", "name": "B"}, "b"], 400, "Another arm"),
        ([{"key": "x", "share": 3}, "b"], 400, "ignore these shares"),
    ],
)
def test_a_bad_list_changes_nothing(api, arms, status, words):
    carousel = Carousel()
    reply = put(api, *arms)
    assert (reply.status_code, words in reply.content.decode()) == (status, True)
    assert list(carousel.weights) == ["a", "b", "c"]


def test_the_last_arm_stays_and_other_methods_are_refused(api):
    Carousel(arms=("a", "b"))
    assert api.post(f"{URL}/retire", {"arm": "a"}).status_code == 200
    assert api.post(f"{URL}/retire", {"arm": "b"}).status_code == 409
    make_running()
    assert put(api, "control", url="/api/v1/experiments/checkout").status_code == 409


@pytest.mark.parametrize(
    "setting", [{"max_days": 10}, {"ask_first": True}, {"members": ["x", "y"]}]
)
def test_a_setting_that_it_would_ignore_is_refused_by_name(api, setting):
    make_metric()
    values = {"key": "k", "name": "K", "metric": "purchase", "practical_difference": 0.01}
    values |= {"method": "always_on", "arms": [{"key": "a"}, {"key": "b"}]}
    reply = api.post("/api/v1/experiments", values | setting)
    assert (reply.status_code, next(iter(setting)) in reply.content.decode()) == (400, True)
    assert api.post("/api/v1/experiments", values | {"start": True}).status_code == 201


def test_an_arm_that_a_guardrail_retired_is_not_brought_back(api):
    make_metric("complaint", window_hours=0.25, higher_is_better=False)
    carousel = Carousel(guardrails=[{"metric": "complaint", "tolerance": 0.05}])
    carousel.set_arms("b", "c", "d")
    arms = carousel.arms(range(900))
    carousel.send(
        "complaint", [n for n, arm in enumerate(arms) if n % (2 if arm == "d" else 20) == 0]
    )
    carousel.play({"b": 0.1, "c": 0.1, "d": 0.3}, units=900)
    assert list(carousel.weights) == ["b", "c"]
    assert put(api, "b", "c", "d").json()["retired_arms"] == ["a", "d"]
    assert api.post(f"{URL}/arms", {"key": "d"}).status_code == 409
