"""The batch route that Segment's and RudderStack's server SDKs post to."""

import math
from contextlib import suppress
from functools import cached_property
from http import HTTPStatus
from itertools import islice
from typing import Annotated, Any

import msgspec
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from msgspec import Meta, Struct
from rest_framework.exceptions import AuthenticationFailed, ParseError
from rest_framework.request import Request

from experiments.api.access import spend
from experiments.api.base import Error, reply
from experiments.api.serving.base import BATCH, ServingView, now_us
from experiments.events import ingest
from experiments.events.ingest import ObservationItem, Receipt
from experiments.limits import MAX_ATTRIBUTES, MAX_ATTRIBUTES_BYTES
from experiments.models.fields import json_fault
from experiments.serving import links
from experiments.serving.inputs import clean_id
from manyarm_rules.ids import is_placeholder

from .observations import sender_clock

VALUE_PROPERTIES = ("value", "revenue", "total")


class SegmentBatch(Struct, rename="camel"):
    batch: Annotated[list[Any], BATCH]
    sent_at: str | None = None
    write_key: Annotated[str | None, Meta(description="The key, if no header has it.")] = None


class SegmentError(Struct):
    """The Python SDKs read `code` and `message`, and retry any error that lacks them."""

    error: str
    code: str
    message: str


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
    context: Any = None


class TrackOptions(Struct):
    """A message's `context.manyarm`."""

    experiment: str | None = None
    replace: bool = False


class TrackItem(ObservationItem):
    @property
    def keeps_time(self) -> bool:
        """These SDKs date every message, so a correction's time is only when it was made."""
        return True


class SegmentView(ServingView):
    error_shape = SegmentError

    @cached_property
    def body(self) -> SegmentBatch:
        return self.read(SegmentBatch)

    def key_in_body(self) -> str:
        try:
            key = self.body.write_key or ""
        except ParseError as error:
            raise AuthenticationFailed(f"No API key could be read. {error.detail}") from None
        return key.encode(errors="replace").decode()

    def error_body(self, status: int, error: Error) -> SegmentError:
        return SegmentError(error.error, HTTPStatus(status).name.lower(), error.error)

    @extend_schema(operation_id="segment_batch", request=SegmentBatch, responses=Receipt)
    def post(self, request: Request) -> HttpResponse:
        """Track calls become observations. A message with two ids links them."""
        now, body = now_us(), self.body
        spend(self.credential, len(body.batch))
        pairs = set()

        def read(item: Any) -> ObservationItem | None:
            message = msgspec.convert(item, Message)
            unit = _first_id(message.user_id)
            if unit and (earlier := _first_id(message.previous_id, message.anonymous_id)):
                pairs.add((clean_id(earlier, "anonymousId"), clean_id(unit, "userId")))
            return _observation(message) if message.type == "track" else None

        clock, public = sender_clock(body.sent_at, now), self.credential.scope == "client"
        receipt = ingest.record_observations(body.batch, now, clock, read, public=public)
        if pairs:
            links.link_all(pairs)
        return reply(receipt)


@extend_schema(exclude=True)
class SegmentImportView(SegmentView):
    """The same, under the route's older name."""


def _first_id(*given: str | int | None) -> str | None:
    """Pages send a userId of "undefined" for everyone who is signed out."""
    ids = (str(one) for one in given if one is not None)
    return next((one for one in ids if not is_placeholder(one)), None)


def _observation(message: Message) -> ObservationItem:
    unit = _first_id(message.user_id, message.anonymous_id)
    if unit is None:
        raise ValueError("A track call needs a userId or an anonymousId that is no placeholder.")
    properties = message.properties or {}
    context = message.context if isinstance(message.context, dict) else {}
    options = msgspec.convert(context.get("manyarm") or {}, TrackOptions)
    return TrackItem(
        unit=unit,
        event=message.event,
        id=message.message_id,
        value=_amount(properties),
        timestamp=message.timestamp or message.original_timestamp,
        properties=_filterable(properties),
        experiment=options.experiment,
        replace=options.replace,
    )


def _amount(properties: dict[str, Any]) -> float | None:
    """The first that is a number. Senders also put labels in `value`, beside a real `revenue`."""
    for name in VALUE_PROPERTIES:
        if (value := properties.get(name)) is not None:
            with suppress(msgspec.ValidationError):
                if math.isfinite(number := msgspec.convert(value, float, strict=False)):
                    return number
    return None


def _filterable(properties: dict[str, Any]) -> dict[str, Any]:
    """The values that can be stored. These SDKs ignore rejections, so none may cause one."""
    sizes = {}
    for name, value in properties.items():
        if value is not None and not json_fault([name, value]):
            with suppress(UnicodeEncodeError):  # half of an emoji, from text that was cut short
                sizes[name] = len(msgspec.json.encode((name, value)))
    kept, room = {}, MAX_ATTRIBUTES_BYTES - 2
    for name in islice(sorted(sizes, key=sizes.__getitem__), MAX_ATTRIBUTES):
        if (room := room - sizes[name]) >= 0:
            kept[name] = properties[name]
    return kept
