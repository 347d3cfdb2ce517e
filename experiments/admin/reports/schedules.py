"""Pages for schedules."""

from copy import copy
from datetime import datetime
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone
from django.views.decorators.http import require_POST

from experiments.admin.forms.editing import EditingForm
from experiments.admin.forms.refusals import errors_shown_on
from experiments.admin.lists import Section, confirm_and_delete
from experiments.admin.pages import actor_and_time, posted, render_page
from experiments.edits import refuse_clashes
from experiments.errors import Stale
from experiments.models import Experiment
from experiments.models.reports import Delivery, Schedule, zone_names
from experiments.reports import schedules, sending, timing
from experiments.reports.addresses import parse_addresses, unsubscribed
from experiments.reports.cards import local
from experiments.reports.digests import digest_for
from experiments.wording import plural

from .reading import find_deliveries, show_message

SCHEDULES = Section("Reports", "admin:experiments_schedule_changelist")
CHANGE_PAGE = "admin:experiments_schedule_change"


class AddressesField(forms.CharField):
    widget = forms.Textarea({"rows": 3, "placeholder": "ana@example.com, team@example.com"})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return parse_addresses([super().clean(value)])


class ScheduleForm(forms.ModelForm, EditingForm):
    addresses = AddressesField(
        label="Email addresses",
        required=False,
        help_text="They need no account. Each gets an email of their own.",
    )
    time_zone = forms.ChoiceField(choices=lambda: [(name, name) for name in zone_names()])
    needs_seal = False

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
        self.stored = _in_words(self.instance) if self.instance.pk else {}
        self.recall(f"schedule {self.instance.pk}", self.stored)

    def clean(self) -> None:
        """Saving writes every field, so any change by another is a clash."""
        with errors_shown_on(self):
            refuse_clashes(self.stored.keys(), self.stored, self.seen)

    def describe_clash(self, clash: Stale) -> str:
        theirs = " ".join(f"{name}: {text}." for name, text in clash.theirs.items())
        return (
            f"Someone else has just changed this schedule. {theirs} "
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


def list_schedules(request: HttpRequest) -> HttpResponse:
    now = timezone.now()
    found = Schedule.objects.select_related("experiment", "tag").prefetch_related("channels")
    rows = [
        (schedule, timing.describe_timing(schedule), _next(schedule, now)) for schedule in found
    ]
    return render_page(request, "reports/schedules.html", "Reports", rows=rows)


def edit_schedule(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    actor, now = actor_and_time(request)
    saved = Schedule() if pk is None else get_object_or_404(Schedule, pk=pk)
    # The form changes its own copy, so a refused edit leaves the heading as it is saved.
    draft = copy(saved)
    initial = {"experiment": request.GET.get("experiment")} if pk is None else {}
    form = ScheduleForm(posted(request), instance=draft, initial=initial)
    if form.is_valid():
        with errors_shown_on(form):
            schedules.save_schedule(draft, list(form.cleaned_data["channels"]), actor, now)
            messages.success(request, f"Saved {draft}.")
            return redirect(CHANGE_PAGE, draft.pk)
    may_save = request.user.has_perm(f"experiments.{'change' if pk else 'add'}_schedule")
    for field in form.fields.values():
        field.disabled = not may_save
    return render_page(
        request,
        "reports/schedule.html",
        saved.name or "New schedule",
        form=form,
        schedule=saved,
        may_save=may_save,
        next=pk and _next(saved, now),
        unsubscribed=sorted(unsubscribed(saved.addresses, str(pk))),
        deliveries=pk and find_deliveries(message__schedule=pk)[:10],
    )


def preview_report(request: HttpRequest, pk: int) -> HttpResponse:
    schedule = get_object_or_404(Schedule, pk=pk)
    content = digest_for(schedule, timezone.now())
    return show_message(
        request, content, "reports/preview.html", f"Preview of {schedule}", schedule=schedule
    )


@require_POST
def send_report(request: HttpRequest, pk: int) -> HttpResponse:
    """What the page's form shows is saved first, so that the report goes to whom it says."""
    if "name" in request.POST and (reply := edit_schedule(request, pk)).status_code != 302:
        return reply
    deliveries = sending.send_report(get_object_or_404(Schedule, pk=pk), timezone.now())
    if queued := sum(delivery.state == Delivery.State.WAITING for delivery in deliveries):
        messages.success(request, f"Sending to {plural(queued, 'recipient')}.")
    if reasons := {delivery.error for delivery in deliveries if delivery.error}:
        count = len(deliveries) - queued
        messages.warning(
            request, f"Not sent to {plural(count, 'recipient')}. {' '.join(sorted(reasons))}"
        )
    return redirect(CHANGE_PAGE, pk)


@require_POST
def set_paused(request: HttpRequest, pk: int, paused: bool) -> HttpResponse:
    schedule = get_object_or_404(Schedule, pk=pk)
    schedules.set_paused(schedule, paused, *actor_and_time(request))
    messages.success(request, f"{'Paused' if paused else 'Resumed'} {schedule}.")
    return redirect(CHANGE_PAGE, pk)


def delete_schedule(request: HttpRequest, pk: int) -> HttpResponse:
    schedule = get_object_or_404(Schedule, pk=pk)
    effect = "It will send no more reports or alerts. What it has sent stays under Deliveries."
    return confirm_and_delete(
        request, SCHEDULES, schedule, schedules.delete_schedule_or_channel, effect
    )


def _next(schedule: Schedule, now: datetime) -> str:
    due_at = timing.next_report_due(schedule, now)
    return f"{local(due_at, schedule.time_zone):%a %-d %b, %H:%M %Z}" if due_at else ""
