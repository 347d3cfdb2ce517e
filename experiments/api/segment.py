"""The batch route that Segment's and RudderStack's server SDKs post to."""

from itertools import islice
from typing import Annotated, Any

import msgspec
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from msgspec import Struct
from rest_framework.request import Request

from experiments.limits import MAX_ATTRIBUTES, MAX_ATTRIBUTES_BYTES
from experiments.services import links, observations, writer
from experiments.services.inputs import clean_id
from experiments.services.observations import ObservationItem, Receipt

from .access import spend
from .base import reply
from .serving import BATCH, ServingView, now_us, sender_clock_error

VALUE_PROPERTIES = ("value", "revenue", "total")


class SegmentBatch(Struct, rename="camel"):
    batch: Annotated[list[Any], BATCH]
    sent_at: str | None = None


class Message(Struct, rename="camel"):
    type: str = "track"
    event: str = ""
    user_id: str | int | None = None
    anonymous_id: str | int | None = None
    previous_id: str | int | None = None
    message_id: str | int | None = None
    timestamp: str | None = None
    original_timestamp: str | None = None
    properties: dict[str, Any] | None = None


class SegmentView(ServingView):
    @extend_schema(operation_id="segment_batch", request=SegmentBatch, responses=Receipt)
    def post(self, request: Request) -> HttpResponse:
        """Track calls become observations. A message with two ids links them."""
        now, body = now_us(), self.read(SegmentBatch)
        spend(self.credential, len(body.batch))
        pairs = set()

        def read(item: Any) -> ObservationItem | None:
            message = msgspec.convert(item, Message)
            unit, earlier = message.user_id, message.previous_id or message.anonymous_id
            if unit not in (None, "") and earlier:
                pairs.add((clean_id(earlier, "anonymousId"), clean_id(str(unit), "userId")))
            return _observation(message) if message.type == "track" else None

        receipt = observations.record(body.batch, now, sender_clock_error(body.sent_at, now), read)
        if pairs:
            writer.call(lambda: links.link_all(pairs))
        return reply(receipt)


def _observation(message: Message) -> ObservationItem:
    unit = message.anonymous_id if message.user_id in (None, "") else message.user_id
    if unit is None:
        raise ValueError("A track call needs a userId or an anonymousId.")
    properties = message.properties or {}
    value = next((properties[n] for n in VALUE_PROPERTIES if properties.get(n) is not None), None)
    try:
        number = msgspec.convert(value, float, strict=False)
    except msgspec.ValidationError:
        number = None  # in Segment's spec `value` is free-form, and the event still happened
    return ObservationItem(
        unit=unit,
        event=message.event,
        id=message.message_id,
        value=number,
        timestamp=message.timestamp or message.original_timestamp,
        properties=_filterable(properties),
    )


def _filterable(properties: dict[str, Any]) -> dict[str, Any]:
    """The plain values that fit. These SDKs ignore rejections, so a big cart must not cause one."""
    plain = [item for item in properties.items() if not isinstance(item[1], dict | list)]
    sizes = {name: len(msgspec.json.encode((name, value))) for name, value in plain}
    kept, room = {}, MAX_ATTRIBUTES_BYTES - 2
    for name in islice(sorted(sizes, key=sizes.__getitem__), MAX_ATTRIBUTES):
        if (room := room - sizes[name]) >= 0:
            kept[name] = properties[name]
    return kept
