"""Routes for schedules."""

import datetime as dt
from typing import Annotated, Any, Literal

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone
from django.utils.dateparse import parse_time
from drf_spectacular.utils import extend_schema
from msgspec import UNSET, Meta, UnsetType
from rest_framework.request import Request

from experiments.api.base import KeyedView, reply
from experiments.api.listing import page, paged
from experiments.edits import check_storable, find_named
from experiments.models import Experiment, Tag
from experiments.models.reports import Channel, Schedule
from experiments.reports import schedules, sending, timing
from experiments.reports.content import Content
from experiments.reports.digests import digest_for
from experiments.shapes import Input, Key, Name, given

from .deliveries import Queued, queued

LocalTime = Annotated[str, Meta(pattern=r"^([01]?[0-9]|2[0-3]):[0-5][0-9](:00)?$")]
ChannelIds = Annotated[list[Annotated[int, Meta(ge=1, le=2**53)]], Meta(max_length=100)]


class ScheduleChanges(Input, kw_only=True):
    name: Name | UnsetType = UNSET
    frequency: Literal["daily", "weekly", "monthly", "never"] | UnsetType = UNSET
    weekday: Annotated[int, Meta(ge=1, le=7, description="Monday is 1.")] | UnsetType = UNSET
    day_of_month: Annotated[int, Meta(ge=1, le=31)] | UnsetType = UNSET
    time: LocalTime | UnsetType = UNSET
    time_zone: Name | UnsetType = UNSET
    experiment: Key | UnsetType | None = UNSET
    tag: Name | UnsetType | None = UNSET
    addresses: list[str] | UnsetType = UNSET
    channels: ChannelIds | UnsetType = UNSET
    alerts: bool | UnsetType = UNSET
    paused: bool | UnsetType = UNSET


class NewSchedule(ScheduleChanges, kw_only=True):
    name: Name


class ScheduleDetail(NewSchedule, kw_only=True):
    id: int
    next_report_at: dt.datetime | None


def _detail(schedule: Schedule) -> dict[str, Any]:
    plain = ("id", "name", *schedules.TIMING, "addresses", "alerts", "paused")
    return {name: getattr(schedule, name) for name in plain} | {
        "time": f"{schedule.time:%H:%M}",
        "experiment": schedule.experiment and schedule.experiment.key,
        "tag": schedule.tag and schedule.tag.name,
        "channels": [channel.pk for channel in schedule.channels.all()],
        "next_report_at": timing.next_report_due(schedule, timezone.now()),
    }


@transaction.atomic
def _save(schedule: Schedule, values: dict[str, Any], actor: str) -> dict[str, Any]:
    check_storable(values)
    now, paused = timezone.now(), values.pop("paused", schedule.paused)
    edited = bool(values)
    channels = list(schedule.channels.all()) if schedule.pk else []
    if "channels" in values:
        wanted = set(values.pop("channels"))
        channels = list(Channel.objects.filter(pk__in=wanted))
        if missing := wanted - {channel.pk for channel in channels}:
            raise ValidationError({"channels": f"There is no channel {min(missing)}."})
    if values.get("experiment"):
        values["experiment"] = find_named(Experiment, "experiment", key=values["experiment"])
    if values.get("tag"):
        values["tag"] = find_named(Tag, "tag", name=values["tag"])
    if "time" in values:
        values["time"] = parse_time(values["time"])
    for name, value in values.items():
        setattr(schedule, name, value)
    if edited:
        schedules.save_schedule(schedule, channels, actor, now)
    schedules.set_paused(schedule, paused, actor, now)
    return _detail(schedule)


class SchedulesView(KeyedView):
    @paged("list_schedules", ScheduleDetail)
    def get(self, request: Request) -> HttpResponse:
        rows = Schedule.objects.select_related("experiment", "tag").prefetch_related("channels")
        return page(request, rows, _detail)

    @extend_schema(
        operation_id="create_schedule", request=NewSchedule, responses={201: ScheduleDetail}
    )
    def post(self, request: Request) -> HttpResponse:
        """With no experiment and no tag, it covers every experiment."""
        return reply(_save(Schedule(), given(self.read(NewSchedule)), self.actor), 201)


class ScheduleView(KeyedView):
    @extend_schema(operation_id="get_schedule", responses=ScheduleDetail)
    def get(self, request: Request, id: int) -> HttpResponse:
        return reply(_detail(get_object_or_404(Schedule, pk=id)))

    @extend_schema(operation_id="edit_schedule", request=ScheduleChanges, responses=ScheduleDetail)
    def patch(self, request: Request, id: int) -> HttpResponse:
        values = given(self.read(ScheduleChanges))
        return reply(_save(get_object_or_404(Schedule, pk=id), values, self.actor))

    @extend_schema(operation_id="delete_schedule", responses={204: None})
    def delete(self, request: Request, id: int) -> HttpResponse:
        schedule = get_object_or_404(Schedule, pk=id)
        schedules.delete_schedule_or_channel(schedule, self.actor, timezone.now())
        return HttpResponse(status=204)


class PreviewView(KeyedView):
    @extend_schema(operation_id="preview_report", responses=Content)
    def get(self, request: Request, id: int) -> HttpResponse:
        """What would be sent now."""
        return reply(digest_for(get_object_or_404(Schedule, pk=id), timezone.now()))


class SendView(KeyedView):
    @extend_schema(operation_id="send_report", request=None, responses={202: Queued})
    def post(self, request: Request, id: int) -> HttpResponse:
        """Send the report now, in the background."""
        return queued(sending.send_report(get_object_or_404(Schedule, pk=id), timezone.now()))
