"""The delivery history, where every report and alert can be read."""

from datetime import datetime

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone
from django.views.decorators.http import require_POST

from experiments.admin.lists import page_of, search
from experiments.admin.pages import render_page
from experiments.errors import Refused
from experiments.models import Run
from experiments.models.reports import Delivery, Schedule
from experiments.reports import deliveries
from experiments.reports.content import content_of

from .reading import find_deliveries, show_message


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


def list_deliveries(request: HttpRequest) -> HttpResponse:
    form = Filters(request.GET)
    found = find_deliveries() if form.is_valid() else find_deliveries().none()
    found = search(request, found, ["recipient", "message__subject"])
    if schedule := form.cleaned_data.get("schedule"):
        found = found.filter(message__schedule=schedule)
    if state := form.cleaned_data.get("state"):
        found = found.filter(state=state)
    page = page_of(request, found)
    return render_page(request, "reports/deliveries.html", "Deliveries", form=form, deliveries=page)


def show_delivery(request: HttpRequest, pk: int) -> HttpResponse:
    delivery = get_object_or_404(Delivery, pk=pk)
    run = Run.objects.filter(job=deliveries.DELIVER, subject=pk, state=Run.State.WAITING).last()
    return show_message(
        request,
        content_of(delivery.message),
        "reports/delivery.html",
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
