"""Pages for schedules."""

import json
from datetime import datetime
from functools import partial
from typing import Any, cast

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db.models import Q
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone
from django.views.decorators.http import require_POST

from experiments.admin.forms.refusals import errors_shown_on
from experiments.admin.pages import require
from experiments.models import Experiment
from experiments.models.reports import Delivery, Schedule, zone_names
from experiments.reports import schedules, sending, timing
from experiments.reports.addresses import parse_addresses, unsubscribed
from experiments.reports.cards import local
from experiments.reports.digests import digest_for

from .common import history, read, register, render

CHANGE_PAGE = "admin:experiments_schedule_change"


class AddressesField(forms.CharField):
    widget = forms.Textarea({"rows": 3, "placeholder": "ana@example.com, team@example.com"})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return parse_addresses([super().clean(value)])


class ScheduleForm(forms.ModelForm):
    addresses = AddressesField(
        label="Email addresses",
        required=False,
        help_text="They need no account. Each gets an email of their own.",
    )
    time_zone = forms.ChoiceField(choices=lambda: [(name, name) for name in zone_names()])
    seen = forms.JSONField(required=False, widget=forms.HiddenInput)

    class Meta:
        model = Schedule
        fields = ("name", "experiment", "tag", *schedules.TIMING, "alerts", "addresses", "channels")
        widgets = {
            "time": forms.TimeInput({"type": "time"}, "%H:%M"),
            "channels": forms.CheckboxSelectMultiple,
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        fields: dict[str, Any] = self.fields
        fields["experiment"].queryset = Experiment.objects.filter(
            Q(archived_at=None) | Q(pk=self.instance.experiment_id)
        ).only("name", "key")
        fields["experiment"].label_from_instance = lambda one: f"{one.name} ({one.key})"
        fields["experiment"].empty_label = fields["tag"].empty_label = "Any"
        self.initial["seen"] = _in_words(self.instance) if self.instance.pk else {}

    def clean(self) -> None:
        """Saving replaces everything, so it must not undo another's changes unannounced."""
        seen, stored = self.cleaned_data.get("seen"), self.initial["seen"]
        if isinstance(seen, dict) and seen != stored:
            theirs = [f"{name}: {text}." for name, text in stored.items() if text != seen.get(name)]
            self.data = data = cast(QueryDict, self.data).copy()
            data["seen"] = json.dumps(stored)
            raise ValidationError(
                f"Someone else has just changed this schedule. {' '.join(theirs)} "
                "Add what you want to keep, and save again."
            )


def _in_words(schedule: Schedule) -> dict[str, str]:
    return {
        "Name": schedule.name,
        "Covers": str(schedule.experiment or schedule.tag or "everything"),
        "When": timing.describe_timing(schedule),
        "Alerts": "on" if schedule.alerts else "off",
        "Addresses": ", ".join(schedule.addresses) or "none",
        "Channels": ", ".join(sorted(map(str, schedule.channels.all()))) or "none",
    }


def overview(request: HttpRequest) -> HttpResponse:
    now = timezone.now()
    found = Schedule.objects.select_related("experiment", "tag").prefetch_related("channels")
    rows = [
        (schedule, timing.describe_timing(schedule), _next(schedule, now)) for schedule in found
    ]
    return render(request, "schedules", "Reports", rows=rows)


def edit(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    now, permission = timezone.now(), f"experiments.{'add' if pk is None else 'change'}_schedule"
    # The form changes its own copy, so a refused edit leaves the heading as it is saved.
    saved, draft = (Schedule() if pk is None else get_object_or_404(Schedule, pk=pk) for _ in "12")
    if request.method == "POST":
        require(request, permission)
        form = ScheduleForm(request.POST, instance=draft)
        if form.is_valid():
            channels = list(form.cleaned_data["channels"])
            with errors_shown_on(form):
                schedules.save_schedule(draft, channels, request.user.get_username(), now)
                messages.success(request, f"Saved {draft}.")
                return redirect(CHANGE_PAGE, draft.pk)
    else:
        initial = {"experiment": request.GET.get("experiment")} if pk is None else {}
        form = ScheduleForm(instance=draft, initial=initial)
    may_save = request.user.has_perm(permission)
    for field in form.fields.values():
        field.disabled = not may_save
    return render(
        request,
        "schedule",
        saved.name or "New schedule",
        form=form,
        schedule=saved,
        may_save=may_save,
        next=pk and _next(saved, now),
        unsubscribed=sorted(unsubscribed(saved.addresses, str(pk))),
        deliveries=pk and history(message__schedule=pk)[:10],
    )


def preview(request: HttpRequest, pk: int) -> HttpResponse:
    schedule = get_object_or_404(Schedule, pk=pk)
    content = digest_for(schedule, timezone.now())
    return read(request, content, "preview", f"Preview of {schedule}", schedule=schedule)


@require_POST
def send(request: HttpRequest, pk: int) -> HttpResponse:
    deliveries = sending.send_report(get_object_or_404(Schedule, pk=pk), timezone.now())
    if queued := sum(delivery.state == Delivery.State.WAITING for delivery in deliveries):
        messages.success(request, f"Sending to {_recipients(queued)}.")
    if reasons := {delivery.error for delivery in deliveries if delivery.error}:
        count = len(deliveries) - queued
        messages.warning(request, f"Not sent to {_recipients(count)}. {' '.join(sorted(reasons))}")
    return redirect(CHANGE_PAGE, pk)


@require_POST
def set_paused(request: HttpRequest, pk: int, paused: bool) -> HttpResponse:
    schedule = get_object_or_404(Schedule, pk=pk)
    schedules.set_paused(schedule, paused, request.user.get_username(), timezone.now())
    messages.success(request, f"{'Paused' if paused else 'Resumed'} {schedule}.")
    return redirect(CHANGE_PAGE, pk)


def delete(request: HttpRequest, pk: int) -> HttpResponse:
    schedule = get_object_or_404(Schedule, pk=pk)
    if request.method != "POST":
        consequence = "It will send no more reports or alerts."
        return render(request, "delete", f"Delete {schedule}?", consequence=consequence)
    schedules.delete(schedule, request.user.get_username(), timezone.now())
    messages.success(request, f"Deleted {schedule}.")
    return redirect("admin:experiments_schedule_changelist")


def _recipients(count: int) -> str:
    return f"{count} recipient{'s' * (count != 1)}"


def _next(schedule: Schedule, now: datetime) -> str:
    due_at = timing.next_report_due(schedule, now)
    return f"{local(due_at, schedule.time_zone):%a %-d %b, %H:%M %Z}" if due_at else ""


register(
    Schedule,
    [
        ("", overview, "experiments_schedule_changelist", "view"),
        ("add/", edit, "experiments_schedule_add", "add"),
        ("<int:pk>/change/", edit, "experiments_schedule_change", "view"),
        ("<int:pk>/delete/", delete, "experiments_schedule_delete", "delete"),
        ("<int:pk>/preview/", preview, "schedule_preview", "view"),
        ("<int:pk>/send/", send, "schedule_send", "change"),
        ("<int:pk>/pause/", partial(set_paused, paused=True), "schedule_pause", "change"),
        ("<int:pk>/resume/", partial(set_paused, paused=False), "schedule_resume", "change"),
    ],
)
