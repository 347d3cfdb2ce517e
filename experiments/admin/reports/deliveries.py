"""The delivery history, where every report and alert can be read."""

from datetime import datetime

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone
from django.views.decorators.http import require_POST

from experiments.errors import Refused
from experiments.models import Run
from experiments.models.reports import Delivery, Schedule
from experiments.reports import deliveries
from experiments.reports.content import content_of

from .common import history, read, register, render

PAGE_SIZE = 50


class Filters(forms.Form):
    q = forms.CharField(
        required=False,
        max_length=254,
        widget=forms.TextInput({"aria-label": "Search", "placeholder": "Subject or recipient"}),
    )
    schedule = forms.ModelChoiceField(
        Schedule.objects.all(),
        required=False,
        empty_label="Any schedule",
        widget=forms.Select({"aria-label": "Schedule"}),
    )
    state = forms.ChoiceField(
        choices=[("", "Any outcome"), *Delivery.State.choices],
        required=False,
        widget=forms.Select({"aria-label": "Outcome"}),
    )


def overview(request: HttpRequest) -> HttpResponse:
    form = Filters(request.GET)
    found = history() if form.is_valid() else history().none()
    if words := form.cleaned_data.get("q"):
        found = found.filter(Q(recipient__icontains=words) | Q(message__subject__icontains=words))
    if schedule := form.cleaned_data.get("schedule"):
        found = found.filter(message__schedule=schedule)
    if state := form.cleaned_data.get("state"):
        found = found.filter(state=state)
    page = Paginator(found, PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "deliveries", "Deliveries", form=form, deliveries=page)


def detail(request: HttpRequest, pk: int) -> HttpResponse:
    delivery = get_object_or_404(Delivery, pk=pk)
    run = Run.objects.filter(job=deliveries.DELIVER, subject=pk, state=Run.State.WAITING).last()
    return read(
        request,
        content_of(delivery.message),
        "delivery",
        str(delivery),
        delivery=delivery,
        retry_at=run and run.available_at,
        errors=[(datetime.fromisoformat(one["at"]), one["text"]) for one in delivery.errors],
    )


@require_POST
def send_again(request: HttpRequest, pk: int) -> HttpResponse:
    try:
        deliveries.send_again(get_object_or_404(Delivery, pk=pk), timezone.now())
    except Refused as error:
        messages.error(request, str(error))
    else:
        messages.success(request, "Sending it again.")
    return redirect("admin:experiments_delivery_change", pk)


register(
    Delivery,
    [
        ("", overview, "experiments_delivery_changelist", "view"),
        ("<int:pk>/", detail, "experiments_delivery_change", "view"),
        ("<int:pk>/retry/", send_again, "delivery_retry", "change"),
    ],
)
