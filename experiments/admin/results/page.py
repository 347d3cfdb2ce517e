"""The results page: the verdict and what to do next, then the evidence."""

from dataclasses import replace

from django.db.models import prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone

from experiments.admin.pages import find_experiment, front_page, render_page
from experiments.durations import HOUR_US
from experiments.models import Experiment
from experiments.results import display
from experiments.results.gains import has_moved
from experiments.results.headlines import experiment_state, headline_for, results_state
from experiments.results.latest import current_results
from experiments.results.settling import window_outlasts
from experiments.results.showing.layout import lay_out
from experiments.stats import ALL_METHODS

from . import update_status
from .trends import trends

Status = Experiment.Status


def show_results(request: HttpRequest, pk: int, update: int | None = None) -> HttpResponse:
    """The latest results or, from the timeline, those of an earlier update."""
    experiment, now = find_experiment(pk), timezone.now()
    if experiment.status == Status.DRAFT:
        return redirect(front_page(experiment))
    past = None
    if update is not None and update != experiment.snapshot_id:
        past = get_object_or_404(experiment.snapshots, pk=update)
    results = past.results if past else current_results(experiment)
    if results.saved and not has_moved(experiment):
        results = replace(results, saved=0.0)  # 0.1.0 stored the draw's noise here
    until = past.taken_at if past else experiment.concluded_at or now
    prefetch_related_objects([experiment], "arms")
    arms = list(experiment.arms.all())
    live = {arm.key for arm in arms if not arm.retired_at}
    harmful = [arm for arm in arms if arm.retired_by_id]
    charted = arms[: len(results.arms)] if past else arms
    if experiment.is_always_on:
        by_key = {arm.key: arm for arm in arms}
        arms = charted = [by_key[arm.key] for arm in results.arms]
        harmful = [arm for arm in harmful if arm in arms]
    state = results_state(results) if past else experiment_state(experiment, results)
    headline = headline_for(state)
    return render_page(
        request,
        "results/page.html",
        "Results",
        experiment=experiment,
        tab="results",
        past=past,
        arms=arms,
        harmful=harmful,
        arms_changed=not past and live != {arm.key for arm in results.arms if not arm.retired},
        weights=headline.splits_traffic,
        updates=update_status.describe_updates(experiment, now),
        trends=trends(experiment, charted, until),
        window_outlasts=window_outlasts(experiment),
        hold_hours=(experiment.hold_us or 0) / HOUR_US,
        method=ALL_METHODS[experiment.method],
        practical_difference=display.metric_change(
            experiment.practical_difference, results.metric, signed=False
        ),
        **lay_out(results, headline, all_arms=request.GET.get("arms") == "all"),
    )
