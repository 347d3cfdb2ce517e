"""Routes for channels. No reply holds a URL, and a signing secret is given only once."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from msgspec import UNSET, Struct, UnsetType
from rest_framework.request import Request

from experiments.api.base import KeyedView, reply
from experiments.api.listing import page, paged
from experiments.edits import check_storable
from experiments.models.reports import Channel
from experiments.reports import schedules, sending
from experiments.shapes import Input, Name, given

from .deliveries import Queued, queued


class ChannelChanges(Input, kw_only=True):
    name: Name | UnsetType = UNSET
    url: str | UnsetType = UNSET
    allow_private: bool | UnsetType = UNSET


class NewChannel(ChannelChanges, kw_only=True):
    name: Name
    url: str
    kind: Name


class ChannelDetail(Struct, omit_defaults=True):
    id: int
    name: str
    kind: str
    host: str
    allow_private: bool
    secret: str | None = None


def _detail(channel: Channel, *, reveal: bool = False) -> ChannelDetail:
    secret = channel.secret if reveal and channel.kind == "webhook" else None
    return ChannelDetail(
        channel.pk, channel.name, channel.kind, channel.host, channel.allow_private, secret
    )


def _save(channel: Channel, values: dict[str, Any], actor: str) -> Channel:
    check_storable(values)
    for name, value in values.items():
        setattr(channel, name, value)
    schedules.save_channel(channel, actor, timezone.now())
    return channel


class ChannelsView(KeyedView):
    @paged("list_channels", ChannelDetail)
    def get(self, request: Request) -> HttpResponse:
        return page(request, Channel.objects.all(), _detail)

    @extend_schema(
        operation_id="create_channel", request=NewChannel, responses={201: ChannelDetail}
    )
    def post(self, request: Request) -> HttpResponse:
        """`kind` is slack or webhook. Keep a webhook's `secret`: it is not given again."""
        channel = _save(Channel(), given(self.read(NewChannel)), self.actor)
        return reply(_detail(channel, reveal=True), 201)


class ChannelView(KeyedView):
    @extend_schema(operation_id="get_channel", responses=ChannelDetail)
    def get(self, request: Request, id: int) -> HttpResponse:
        return reply(_detail(get_object_or_404(Channel, pk=id)))

    @extend_schema(operation_id="edit_channel", request=ChannelChanges, responses=ChannelDetail)
    def patch(self, request: Request, id: int) -> HttpResponse:
        values = given(self.read(ChannelChanges))
        return reply(_detail(_save(get_object_or_404(Channel, pk=id), values, self.actor)))

    @extend_schema(operation_id="delete_channel", responses={204: None})
    def delete(self, request: Request, id: int) -> HttpResponse:
        channel = get_object_or_404(Channel, pk=id)
        schedules.delete_schedule_or_channel(channel, self.actor, timezone.now())
        return HttpResponse(status=204)


class ChannelTestView(KeyedView):
    @extend_schema(operation_id="test_channel", request=None, responses={202: Queued})
    def post(self, request: Request, id: int) -> HttpResponse:
        """Send a test message, in the background."""
        return queued(sending.send_test(get_object_or_404(Channel, pk=id), timezone.now()))


class SecretView(KeyedView):
    @extend_schema(operation_id="replace_secret", request=None, responses=ChannelDetail)
    def post(self, request: Request, id: int) -> HttpResponse:
        """Replace a webhook's signing secret. The old one stops working at once."""
        channel = get_object_or_404(Channel, pk=id)
        schedules.replace_secret(channel, self.actor, timezone.now())
        return reply(_detail(channel, reveal=True))
