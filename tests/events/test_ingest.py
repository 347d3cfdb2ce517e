import gzip
import json
from datetime import UTC, datetime, timedelta

import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from experiments.models import Event, Observation
from tests.events.sending import send

PURCHASE = {"unit": "ann", "event": "purchase"}
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
JSON = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner))


def test_a_retry_with_the_same_id_counts_once(api):
    purchase = PURCHASE | {"id": "order-1", "value": 25}
    assert send(api, purchase, purchase) == {"accepted": 1, "duplicates": 1, "rejected": []}
    assert send(api, PURCHASE, purchase, PURCHASE | {"id": 2})["duplicates"] == 1
    assert list(Observation.objects.filter(key="order-1").values_list("value")) == [(25,)]
    assert Observation.objects.count() == 3
    assert Event.objects.get().name == "purchase"


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"event": "purchase"}, "unit"),
        (PURCHASE | {"event": ""}, "event"),
        (PURCHASE | {"value": "25"}, "value"),
        (PURCHASE | {"value": float("nan")}, "value"),
        (PURCHASE | {"value": 1e300}, "value"),
        (PURCHASE | {"timestamp": "yesterday"}, "timestamp"),
        (PURCHASE | {"timestamp": "9999-12-31T00:00:00Z"}, "timestamp"),
        (PURCHASE | {"timestamp": float("inf")}, "timestamp"),
        (PURCHASE | {"unit": "\udc00"}, "surrogate"),
        (PURCHASE | {"properties": {"a\0": 1}}, "NUL"),
        ("purchase", "object"),
    ],
)
def test_a_bad_observation_is_rejected_alone(api, bad, cause):
    receipt = send(api, PURCHASE, bad, PURCHASE)
    assert receipt["accepted"] == Observation.objects.count() == 2
    (rejection,) = receipt["rejected"]
    assert rejection["index"] == 1
    assert cause in rejection["error"]


@pytest.mark.parametrize(
    "timestamp",
    [
        "2026-05-01T10:00:00Z",
        "2026-05-01 12:00+02:00",
        "2026-05-01T10:00",
        1777629600,
        1777629600e3,
    ],
)
def test_every_spelling_of_a_time_means_the_same_moment(api, timestamp):
    send(api, PURCHASE | {"timestamp": timestamp})
    assert Observation.objects.get().occurred_at == datetime(2026, 5, 1, 10, tzinfo=UTC)


def test_a_wrong_clock_is_corrected_by_the_time_of_sending(api):
    send(api, PURCHASE | {"timestamp": "1970-01-02T00:00:00Z"}, sent_at="1970-01-02T01:00:00Z")
    an_hour_ago = timezone.now() - timedelta(hours=1)
    assert abs(Observation.objects.get().occurred_at - an_hour_ago) < timedelta(minutes=5)


def test_a_gzipped_body_is_read_and_an_inflating_one_refused(api):
    def post(body):
        headers = {"Content-Encoding": "gzip"}
        return api.post("/api/v1/observations", gzip.compress(body, 1), headers=headers)

    assert post(json.dumps({"observations": [PURCHASE]}).encode()).json()["accepted"] == 1
    assert post(b" " * 11 * 2**20).status_code == 413


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(
    st.lists(
        st.fixed_dictionaries(
            {"unit": st.just("ann") | SCALARS, "event": st.just("buy") | SCALARS},
            optional={"id": SCALARS, "value": SCALARS, "timestamp": SCALARS, "properties": JSON},
        ),
        max_size=4,
    )
)
def test_whatever_is_sent_is_accounted_for(api, items):
    with transaction.atomic():
        receipt = send(api, *items)
        assert receipt["accepted"] + receipt["duplicates"] + len(receipt["rejected"]) == len(items)
        assert Observation.objects.count() == receipt["accepted"]
        transaction.set_rollback(True)
