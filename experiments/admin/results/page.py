"""The results page: the verdict and what to do next, then the evidence."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.http import urlencode

from experiments.admin.pages import VIEW, find_experiment, front_page, render_page, require
from experiments.models import Arm, Experiment
from experiments.results import display
from experiments.results.latest import current_results
from experiments.results.layout import lay_out
from experiments.stats import METHODS
from experiments.stats.results import Results

from . import update_status
from .trends import trends

Status = Experiment.Status


@dataclass(frozen=True)
class NextStep:
    text: str
    button: str = ""
    url: str = ""


def show_results(request: HttpRequest, pk: int, update: int | None = None) -> HttpResponse:
    """The latest results or, from the timeline, those of an earlier update."""
    require(request, VIEW)
    experiment, now = find_experiment(pk), timezone.now()
    if experiment.status == Status.DRAFT:
        return redirect(front_page(experiment))
    past = None
    if update is not None and update != experiment.snapshot_id:
        past = get_object_or_404(experiment.snapshots, pk=update)
    results = past.results if past else current_results(experiment)
    until = past.taken_at if past else experiment.concluded_at or now
    arms = list(experiment.arms.all())
    retired = [arm.retired_at is not None for arm in arms]
    return render_page(
        request,
        "results/page.html",
        "Results",
        experiment=experiment,
        tab="results",
        past=past,
        arms=arms,
        arms_changed=not past and retired != [arm.retired for arm in results.arms],
        weights=bool(past) or experiment.status != Status.CONCLUDED,
        next_step=None if past else _next_step(experiment, arms, results),
        updates=update_status.describe_updates(experiment, now),
        trends=trends(experiment, arms[: len(results.arms)] if past else arms, until),
        method=METHODS[experiment.method],
        practical_difference=display.metric_change(
            experiment.practical_difference, results.metric, signed=False
        ),
        **lay_out(results, all_arms=request.GET.get("arms") == "all"),
    )


def _next_step(experiment: Experiment, arms: Sequence[Arm], results: Results) -> NextStep:
    def action(name: str) -> str:
        return reverse("admin:experiment_action", args=[experiment.pk, name])

    verdict = results.verdict
    if experiment.status == Status.CONCLUDED:
        text = f"Everyone now gets {experiment.chosen_arm}."
        if not experiment.learnings:
            text += " Note what this taught you while it is fresh."
            return NextStep(text, "Record what you learned", action("learnings"))
        return NextStep(text)
    if verdict.kind != "collecting":
        text = "The experiment goes on until you decide."
        if verdict.arm is None:
            return NextStep(text, "Choose an arm to ship", action("ship"))
        if verdict.arm == arms[0].key:
            return NextStep(text, "Keep the control", action("roll_back"))
        arm = next(arm for arm in arms if arm.key == verdict.arm)
        return NextStep(text, f"Ship {arm}", f"{action('ship')}?{urlencode({'arm': arm.key})}")
    if experiment.status == Status.PAUSED:
        return NextStep(
            "While it is paused, everyone gets the control.", "Resume", action("resume")
        )
    if any(problem.holds for problem in results.health):
        return NextStep(
            "The weights are held. Fix the cause below, or dismiss the problem if you know it "
            "to be harmless."
        )
    if not any(arm.units for arm in results.arms):
        return NextStep(
            "Make sure that your application asks for arms and sends observations.",
            "Check what is arriving",
            reverse("admin:experiment_launch", args=[experiment.pk]),
        )
    if experiment.status == Status.CLOSED:
        text = "No new units enter. Once the last ones are measured, the evidence will not grow."
        return NextStep(text, "Choose an arm to ship", action("ship"))
    ending = "waits for your decision" if experiment.ask_first else "serves the chosen arm to all"
    return NextStep(f"Nothing to do yet. When it reaches a verdict, it {ending}.")
