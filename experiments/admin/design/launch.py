"""Before launch: the checklist, the code to paste, and what is arriving."""

import hashlib
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from experiments.access import keys
from experiments.admin.forms.submissions import acted
from experiments.admin.pages import actor_and_time, front_page, render_page
from experiments.admin.unit_ids import sees_ids
from experiments.metrics.events import events_of
from experiments.models import ApiKey, Experiment
from experiments.results.before_launch.launch_checks import LaunchFindings, check_launch

from .snippets import KEY_PLACEHOLDER, snippets


@dataclass(frozen=True)
class Step:
    title: str
    done: bool
    advice: str


def launch(request: HttpRequest, pk: int) -> HttpResponse:
    experiment = _experiment(pk)
    context = _live(experiment) | _code(request, experiment, None)
    return render_page(request, "design/launch.html", "Before launch", tab="launch", **context)


def live(request: HttpRequest, pk: int) -> HttpResponse:
    """Polled. When nothing has changed the page is left alone, and so is the reader's place."""
    context = _live(_experiment(pk))
    if request.GET.get("shown") == context["state"]:
        return HttpResponse(status=204)
    return render(request, "design/live.html", context | {"polled": True})


@require_POST
def create_key(request: HttpRequest, pk: int) -> HttpResponse:
    experiment = _experiment(pk)
    name = f"For {experiment}"[:200]
    _, secret = keys.create_key(name, ApiKey.Scope.CLIENT, *actor_and_time(request))
    code = render(request, "design/code.html", _code(request, experiment, secret))
    return acted(code, then=front_page(experiment))


def _experiment(pk: int) -> Experiment:
    related = Experiment.objects.select_related("metric__numerator", "metric__denominator")
    return get_object_or_404(related.prefetch_related("arms"), pk=pk)


def _code(request: HttpRequest, experiment: Experiment, secret: str | None) -> dict[str, Any]:
    url = request.build_absolute_uri("/").rstrip("/")
    code = snippets(experiment, url, secret or KEY_PLACEHOLDER, sees_ids(request))
    return {"experiment": experiment, "snippets": code, "secret": secret}


def _live(experiment: Experiment) -> dict[str, Any]:
    found = check_launch(experiment, timezone.now())
    steps = _steps(experiment, found)
    arms = {arm.index: arm for arm in experiment.arms.all()}
    rows = [row.pk for row in (*found.assignments, *found.observations)]
    state = repr([steps, found.silence, rows, sorted(found.matched)])
    return {
        "experiment": experiment,
        "arrivals": found,
        "assignments": [(row, arms.get(row.arm)) for row in found.assignments],
        "steps": steps,
        "steps_done": sum(step.done for step in steps),
        "state": hashlib.sha256(state.encode()).hexdigest()[:16],
    }


def _steps(experiment: Experiment, found: LaunchFindings) -> list[Step]:
    events = " and ".join(f"“{event}”" for event in events_of(experiment.metric))
    return [
        Step("The arms and the metric are chosen", True, ""),
        Step(
            "Your application has a key",
            ApiKey.objects.filter(revoked_at=None).exclude(scope=ApiKey.Scope.ADMIN).exists(),
            "Create one under “Add it to your application”.",
        ),
        Step(f"Your application sends {events}", not found.missing, "Add the track call."),
        Step(
            "The experiment is started",
            experiment.started_at is not None,
            "You can start at any time. Until then everyone gets the control.",
        ),
        Step("A unit has been given an arm", bool(found.assignments), "Add the assign call."),
        Step(
            "An enrolled unit's event has counted",
            found.counted,
            "Use the same id in both calls.",
        ),
    ]
