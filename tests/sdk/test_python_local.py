import asyncio
import uuid
from decimal import Decimal

import pytest

from manyarm_sdk import AsyncLocalClient, LocalClient, Token
from manyarm_sdk.shared.manyarm_rules import draw
from manyarm_sdk.shared.manyarm_rules.conditions import compile_conditions
from manyarm_sdk.stores import RecentUnits
from tests.sdk.relay import CASES

EXPERIMENT = CASES["experiment"]


@pytest.fixture
def local(stub):
    clients = []

    def make(changes=(), **options):
        stub.experiments = [{**EXPERIMENT, **dict(changes)}]
        clients.append(LocalClient(stub.url, "key", timeout=10, **options))
        assert clients[-1].refresh()
        return clients[-1]

    yield make
    for client in clients:
        client.close()


def test_draws_match_the_shared_cases():
    for case in CASES["draws"]:
        assert draw(case["salt"], case["purpose"], case["unit"]) * 2**48 == case["bits"]


def test_targeting_matches_the_shared_cases():
    for case in CASES["targeting"]:
        targets = compile_conditions(case["targeting"])
        assert list(filter(targets, case["admits"] + case["refuses"])) == case["admits"]


def test_targeting_reads_a_value_as_the_server_would_receive_it():
    targets = compile_conditions({"conditions": [{"attribute": "a", "operator": "gt", "value": 9}]})
    assert targets({"a": Decimal("9.5")})
    assert not targets({"a": float("inf")})


def test_tokens_match_the_shared_cases():
    for case in CASES["tokens"]:
        token = Token(case["unit"], new=case["complete"])
        for salt, arm in case["arms"]:
            token.remember(salt, arm)
        assert str(token) == str(Token(case["unit"], case["text"])) == case["text"]
        assert str(Token("another", case["text"])) == str(Token("another", "%damaged"))


@pytest.mark.parametrize("case", CASES["serving"], ids=lambda case: case["name"])
def test_serving_matches_the_shared_cases(stub, local, case):
    store = {}
    client = local(case["changes"], store=store)
    payloads = {arm["key"]: arm["payload"] for arm in EXPERIMENT["arms"]}
    for request in case["requests"]:
        if "enrolled_in" in request:
            store[f"manyarm:{EXPERIMENT['salt']}:{request['unit']}"] = request["enrolled_in"]
        answer = client.assign("checkout", request["unit"], request.get("attributes"))
        assert (answer.arm, answer.reason) == (request["arm"], request["reason"])
        assert answer.payload == payloads[answer.arm]
        assert answer.enrolled == (answer.reason == "assigned")
    assert stub.sent("assign") == []


@pytest.mark.parametrize(
    ("changes", "store", "requests"),
    [
        pytest.param({}, None, 1, id="no store"),
        pytest.param({"has_units": True}, {}, 1, id="the store came after the first unit"),
        pytest.param({"pool": True}, {}, 2, id="a pool"),
        pytest.param({"hash_version": 99}, {}, 2, id="a newer hash"),
        pytest.param(
            {"targeting": {"conditions": [{"attribute": "a", "operator": "near"}]}},
            {},
            2,
            id="a newer operator",
        ),
    ],
)
def test_the_server_is_asked_what_cannot_be_known(stub, local, changes, store, requests):
    client = local(changes, store=store)
    assert [client.assign("checkout", "u").arm for _ in range(2)] == ["green", "green"]
    client.flush()
    assert (len(stub.sent("assign")), stub.sent("exposures")) == (requests, [])


def test_a_token_keeps_its_arm_in_another_process_after_the_weights_move(stub, local):
    token = Token("u", new=True)
    local({"weights": [0, 0, 1], "has_units": True}).assign("checkout", token)
    later = local({"weights": [1, 0, 0], "has_units": True, "period": 2})
    assert later.assign("checkout", Token("u", str(token))).arm == "bleu foncé"
    assert stub.sent("assign") == []


def test_a_token_that_overflows_no_longer_claims_to_be_complete():
    token = Token("u", new=True)
    for number in range(41):
        token.remember(f"{number:08}", "control")
    assert (token.complete, len(token.arms)) == (False, 40)


def test_the_default_memory_is_bounded():
    memory = RecentUnits(size=10)
    for number in range(100):
        memory[str(number)] = "green"
    assert [number for number in range(100) if memory.get(str(number))] == [*range(80, 100)]


def test_no_exposure_is_dropped_when_the_queue_is_full(stub, local):
    stub.faults["exposures"].append("hang")
    client = local(store={}, max_queue=3)
    assert all(client.assign("checkout", unit).enrolled for unit in range(5))
    assert (client.delivery, len(stub.sent("assign"))) == ((0, 0, 3), 2)
    stub.stopped.set()


def test_a_store_that_fails_gives_the_default_and_counts_no_one(local):
    class Store(dict):
        pass

    client = local(store=Store())
    Store.get = lambda *_: 1 / 0
    assert client.assign("checkout", "u", default="old").arm == "old"
    assert client.delivery == (0, 0, 0)


def test_a_revoked_key_discards_the_configuration_and_a_failure_does_not(stub, local):
    client = local(store={})
    stub.faults["config"].extend([500] * 2)
    assert not client.refresh()
    assert client.assign("checkout", "u").enrolled
    stub.faults["config"].extendleft([401] * 2)
    assert not client.refresh()
    assert client.assign("checkout", "u").reason == "unavailable"


def test_the_async_client_previews_and_exposes_locally(stub):
    stub.experiments = [EXPERIMENT]

    async def main():
        async with AsyncLocalClient(stub.url, "key", store={}, timeout=10) as client:
            previewed = await client.preview("checkout", "u")
            assert (previewed.reason, client.delivery.pending) == ("preview", 0)
            return previewed, await client.expose(previewed)

    previewed, exposed = asyncio.run(main())
    assert [item["arm"] for item in stub.sent("exposures")] == [previewed.arm] == [exposed.arm]


@pytest.mark.redis
def test_two_clients_share_their_units_through_redis(stub, local):
    import redis

    store, salt = redis.Redis(host="127.0.0.1"), uuid.uuid4().hex
    try:
        local({"salt": salt, "weights": [0, 0, 1]}, store=store).assign("checkout", "Zoë")
        later = local({"salt": salt, "weights": [1, 0, 0], "has_units": True}, store=store)
        assert [later.assign("checkout", u).arm for u in ("Zoë", "new")] == [
            "bleu foncé",
            "control",
        ]
        assert stub.sent("assign") == []
    finally:
        store.delete(*store.keys(f"manyarm:{salt}:*"))
