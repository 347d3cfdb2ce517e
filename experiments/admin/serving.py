"""Which arm a unit got and why, and the ids that are linked to it."""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from experiments.durations import HOUR_US
from experiments.limits import MAX_ID_LENGTH
from experiments.models import Arm, Assignment, Experiment, LinkedId, Observation, Tester
from experiments.results.display import arm_colour
from experiments.serving.assignments import explain
from experiments.serving.inputs import clean_details
from experiments.serving.links import linked_ids
from experiments.serving.unlinking import undo_links
from experiments.wording import quoted
from manyarm_rules.accounts import account_finder
from manyarm_rules.evaluator import REASONS
from manyarm_rules.ids import is_placeholder

from .forms.fields import read_payload
from .lists import page_of
from .pages import actor_and_time, render_page

MOST_EXPERIMENTS = 10
OBSERVATIONS_A_PAGE = 20
MOST_LINKS = 20


class LookupForm(forms.Form):
    unit = forms.CharField(
        label="Unit id",
        max_length=MAX_ID_LENGTH,
        strip=False,
        help_text="Exactly as your application sends it, usually a user id.",
    )
    experiment = forms.CharField(
        label="Experiment key (optional)",
        required=False,
        max_length=100,
        widget=forms.TextInput({"list": "experiment-keys", "autocomplete": "off"}),
    )
    attributes = forms.CharField(
        label="Attributes (optional)",
        required=False,
        widget=forms.TextInput({"placeholder": '{"country": "DE"}'}),
        help_text="To try the targeting, an account, a personalised experiment or its rule.",
    )

    def clean_unit(self) -> str:
        """Spaces around an id come from pasting it, unless it was really sent with them."""
        typed = self.cleaned_data["unit"]
        if typed == typed.strip() or _was_sent(typed):
            return typed
        return typed.strip() or typed

    def clean_experiment(self) -> str:
        key = self.cleaned_data["experiment"]
        if key and not Experiment.objects.filter(key=key).exists():
            raise ValidationError("No experiment has this key. Pick one, or leave it empty.")
        return key

    def clean_attributes(self) -> dict[str, Any] | None:
        attributes = read_payload(self.cleaned_data["attributes"])
        if not isinstance(attributes, dict | None):
            raise ValidationError('Give names and values, as in {"country": "DE"}.')
        try:
            return clean_details(attributes, "attributes")
        except ValueError as error:
            raise ValidationError(str(error)) from None


def _was_sent(unit: str) -> bool:
    # Naming the experiments lets the database use its index, which begins with them.
    enrolled = Assignment.objects.filter(experiment__in=Experiment.objects.values("pk"))
    tables = (enrolled, Observation.objects, LinkedId.objects, Tester.objects)
    return any(rows.filter(unit=unit).exists() for rows in tables)


def look_up_unit(request: HttpRequest) -> HttpResponse:
    form = LookupForm(request.GET if "unit" in request.GET else None, initial=request.GET.dict())
    return render_page(
        request,
        "serving/lookup.html",
        "Look up a unit",
        form=form,
        keys=Experiment.objects.filter(archived_at=None).values_list("key", "name"),
        **(_findings(request, **form.cleaned_data) if form.is_valid() else {}),
    )


def undo_link(request: HttpRequest, pk: int) -> HttpResponse:
    """The link that this row's id made or, with `all`, every link that it has."""
    row, undo_all = get_object_or_404(LinkedId, pk=pk), "all" in request.GET
    unit = row.unit if undo_all else row.signed_in_as or row.unit
    back = f"{reverse('admin:unit_lookup')}?{urlencode({'unit': unit})}"
    if request.method == "POST":
        if undo_links(None if undo_all else row.unit, unit, *actor_and_time(request)):
            messages.success(request, "Undone. Running experiments recount at their next update.")
        else:
            messages.info(request, "That link was undone already.")
        return redirect(back)
    what = f"every link of “{unit}”" if undo_all else f"the link from “{row.unit}” to “{unit}”"
    return render_page(request, "serving/undo_link.html", "Undo a link", what=what, back=back)


def _links(unit: str, ids: set[str]) -> dict[str, Any]:
    rows = list(LinkedId.objects.current().filter(unit__in=ids).order_by("-pk"))
    made = [row for row in rows if row.signed_in_as is not None]
    own = [row for row in made if unit in (row.unit, row.signed_in_as)]
    made.sort(key=lambda row: unit not in (row.unit, row.signed_in_as))
    return {
        "ids": len(ids),
        "links": made[:MOST_LINKS],
        "more_links": len(made[MOST_LINKS:]),
        "own_links": len(own),
        "own_row": next((row for row in rows if row.unit == unit), None),
    }


def _findings(
    request: HttpRequest, unit: str, experiment: str, attributes: dict[str, Any] | None
) -> dict[str, Any]:
    ids = linked_ids(unit)
    scope = Experiment.objects.filter(key=experiment) if experiment else Experiment.objects.all()
    # Naming the experiments lets the database use its index, which begins with them.
    rows = Assignment.objects.filter(experiment__in=scope.values("pk"), unit__in=ids)
    # The first exposure counts; in a pool, that of the latest round.
    assignments = {row.experiment_id: row for row in rows.order_by("round", "-exposed_us", "-id")}
    tested = Tester.objects.filter(unit__in=ids).values_list("experiment", flat=True)
    known = {*assignments, *tested}
    if not experiment:
        scope = scope.filter(Q(pk__in=known) | Q(status__in=Experiment.LIVE))
    relevant = sorted(scope.values_list("pk", flat=True), key=lambda pk: pk not in known)
    shown = scope.prefetch_related("arms").in_bulk(relevant[:MOST_EXPERIMENTS])
    observations = Observation.objects.filter(unit__in=ids).order_by("-occurred_us", "-id")
    return {
        "unit": unit,
        **_links(unit, ids),
        "answers": [
            _answer(shown[pk], unit, attributes, assignments.get(pk))
            for pk in relevant[:MOST_EXPERIMENTS]
        ],
        "left_out": len(relevant[MOST_EXPERIMENTS:]),
        "observations": page_of(
            request, observations.select_related("experiment"), OBSERVATIONS_A_PAGE
        ),
        "hour_us": HOUR_US,
    }


def _answer(
    experiment: Experiment,
    unit: str,
    attributes: dict[str, Any] | None,
    assignment: Assignment | None,
) -> dict[str, Any]:
    arms: Sequence[Arm] = list(experiment.arms.all())
    arm = experiment.listed_arms()[0]
    why = "This is a placeholder and no id, so your application shows its default."
    if not is_placeholder(unit):
        if attributes is None and assignment and (experiment.rule or experiment.randomise_by):
            attributes = assignment.attributes  # the answer rests on them, and these are known
        reply = explain(experiment.key, unit, attributes)
        arm, why = next((arm for arm in arms if arm.key == reply.arm), arm), REASONS[reply.reason]
        if (reply.reason == "preview" and experiment.personalise_by) or (
            reply.reason == "concluded" and experiment.rule
        ):
            shown = json.dumps(attributes or {}, ensure_ascii=False)[:300]
            why += f" That depends on its attributes, taken here as {shown}."
        if reply.reason == "no_account":
            why += f" Give the attribute {quoted(experiment.randomise_by)} to see its arm."
        elif account := account_finder(experiment.randomise_by)(attributes):
            why += f" It is taken to be in the account {quoted(account)}, whose users share an arm."
    return {
        "experiment": experiment,
        "arm": arm,
        "colour": arm_colour(arm.index),
        "why": why,
        "assignment": assignment,
        "enrolled_arm": assignment and arms[assignment.arm],
    }
