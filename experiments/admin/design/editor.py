"""The page that creates, duplicates and edits an experiment."""

import json
from dataclasses import asdict
from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone

from experiments.admin.forms.fields import free_key
from experiments.admin.forms.refusals import errors_shown_on
from experiments.admin.pages import CHANGE, actor_and_time, posted, render_page, require
from experiments.admin.unit_ids import sees_ids, without_ids
from experiments.design import editing
from experiments.design.definitions import blank_definition, describe_experiment
from experiments.design.fields import FIELDS
from experiments.design.sizing.baselines import estimate_baseline
from experiments.limits import MAX_ARMS, MAX_COMBINATIONS
from experiments.metrics.editing import create_metric
from experiments.metrics.events import event_names
from experiments.metrics.kinds import DEFAULT_KIND, KINDS, Kind, event_kinds, is_rate
from experiments.metrics.ready import RETENTION, kind_chosen, name_ending, settings_of
from experiments.models import Experiment, Metric
from experiments.results.display import arm_colour
from experiments.stats import METHODS

from .definition_form import QUESTIONS, DefinitionForm
from .questions import NEW_METRIC, Questions

DRAFT = Experiment.Status.DRAFT
GOALS = {
    "earn": (
        "Earn the most while testing",
        "Traffic moves to whatever works, night by night. You lose the least and get a best bet.",
    ),
    "prove": (
        "Prove which is better",
        "Traffic goes where evidence is missing. It takes longer, and you get a proved answer.",
    ),
    "always_on": (
        "Keep optimising",
        "For a carousel or a feed. It never ends: arms come and go, and traffic follows the best.",
    ),
}


def create(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    """A new experiment, or a copy of the one with this id."""
    original = _find(pk) if pk is not None else None
    start = editing.copy_of(original) if original else blank_definition()
    start["owner"] = request.user.get_username()
    form = DefinitionForm(posted(request), request.path, start, DRAFT)
    if form.is_valid() and (experiment := _save(request, form, None)):
        messages.success(request, "The draft is saved. Nobody sees it until you start it.")
        return redirect("admin:experiment_launch", experiment.pk)
    left_out = {} if start["factors"] else _retired(original)
    title = f"Duplicate {original}" if original else "New experiment"
    return _page(request, "design/create.html", title, form, retired=left_out)


def edit(request: HttpRequest, pk: int) -> HttpResponse:
    """A viewer gets the same page, to read."""
    experiment = _find(pk)
    stored = describe_experiment(experiment)
    if not sees_ids(request):
        stored = without_ids(stored)
    form = DefinitionForm(posted(request), request.path, stored, experiment.status)
    if read_only := not request.user.has_perm(CHANGE):
        form.fix_everything()
    if form.is_valid() and _save(request, form, experiment):
        messages.success(request, "Your changes are saved.")
        is_draft = experiment.status == DRAFT
        return redirect("admin:experiment_launch" if is_draft else "admin:experiment_edit", pk)
    context = {"experiment": experiment, "tab": "edit", "read_only": read_only}
    context["retired"] = _retired(experiment)
    return _page(request, "design/edit.html", "Settings", form, **context)


def baseline(request: HttpRequest) -> JsonResponse:
    """What history says about a metric, or about one that is being made in place."""
    query = {name: value.replace("\0", "") for name, value in request.GET.dict().items()}
    if query.get("metric") == NEW_METRIC and query.get("kind") in (*event_kinds(), *RETENTION):
        try:
            field = Questions.base_fields["window_hours"]
            typed = {"window_hours": field.clean(query.get("window_hours")) or Kind.window_hours}
        except ValidationError:
            return JsonResponse({})
        metric = Metric(event=query.get("event", ""), **typed | settings_of(query["kind"]))
    else:
        metric = get_object_or_404(Metric, key=query.get("metric"))
    found = estimate_baseline(metric, timezone.now())
    return JsonResponse(asdict(found) if found else {})


def _find(pk: int) -> Experiment:
    experiments = Experiment.objects.select_related("metric", "owner", "group")
    return get_object_or_404(
        experiments.prefetch_related("guardrails__metric", "tags", "arms"), pk=pk
    )


def _retired(experiment: Experiment | None) -> dict[str, str]:
    """Each retired arm's name, by its key."""
    arms = experiment.arms.all() if experiment else []
    return {arm.key: str(arm) for arm in arms if arm.retired_at}


def _save(
    request: HttpRequest, form: DefinitionForm, experiment: Experiment | None
) -> Experiment | None:
    actor, now = actor_and_time(request)
    values = form.definition()
    with errors_shown_on(form, QUESTIONS, form.locate), transaction.atomic():
        if measurement := form.new_metric():
            values["metric"] = _metric_like(measurement, form.cleaned_data["kind"], request).key
        if experiment is None:
            return editing.create_experiment(values, actor, now)
        return editing.edit_experiment(experiment.pk, values, actor, now, seen=form.seen)
    return None


def _metric_like(measurement: dict[str, Any], choice: str, request: HttpRequest) -> Metric:
    plain = Metric.objects.filter(
        **measurement, subtract_event="", cap_outliers=True, simulated=False
    )
    if same := next((metric for metric in plain if not metric.filters), None):
        return same
    require(request, "experiments.add_metric")
    words = measurement["event"].replace("_", " ")[:180]
    name = f"{words[0].upper()}{words[1:]} {name_ending(choice or DEFAULT_KIND)}"
    if Metric.objects.filter(name=name).exists():
        name += f" in {measurement['window_hours']:.4g} h"
    key = free_key(name, "metric", Metric.objects.values_list("key", flat=True))
    values = measurement | {"key": key, "name": name}
    return create_metric(values, *actor_and_time(request))


def _page(
    request: HttpRequest, template: str, title: str, form: DefinitionForm, **context: Any
) -> HttpResponse:
    seen = {**form.seen, **form.theirs}
    is_set = {name for name, value in blank_definition().items() if value != seen[name]}
    return render_page(
        request,
        template,
        title,
        form=form,
        is_set=is_set,
        folds_set={FIELDS[name].fold for name in is_set},
        colours=" ".join(map(arm_colour, range(MAX_ARMS))),
        goals=GOALS,
        methods={name: method for name, method in METHODS.items() if name not in GOALS},
        events=event_names(),
        rate_metrics=json.dumps([key for key, metric in form.metrics.items() if is_rate(metric)]),
        own_window=f"kind={','.join(event_kinds())}",
        rate_kinds=json.dumps([one for one in (*KINDS, *RETENTION) if kind_chosen(one).is_rate]),
        max_arms=MAX_ARMS,
        max_combinations=MAX_COMBINATIONS,
        **context,
    )
