"""The part of Before launch that says how long the test would take, and by which method."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from experiments.admin.pages import actor_and_time
from experiments.design.editing import edit_experiment
from experiments.design.sizing import planning
from experiments.errors import BadSetting, Refused
from experiments.models import Experiment
from experiments.results.display import arm_colour
from experiments.stats import Simulation
from experiments.stats.simulation.personalising import Outcome

from .figures_form import FiguresForm


def plan(request: HttpRequest, pk: int) -> HttpResponse:
    """The figures and whether they are enough. Quick, so that it shows before the simulation."""
    experiment, form = _read(request, pk)
    context: dict[str, Any] = {"experiment": experiment, "form": form}
    if form.is_valid():
        figures = form.figures()
        try:
            outlook = planning.outlook(experiment, figures)
        except ValueError as error:
            form.add_error(None, str(error))
        else:
            relative = outlook.detectable / abs(figures.baseline) if figures.baseline else None
            context |= {"outlook": outlook, "detectable_share": relative}
            context["entering"] = outlook.entering / form.spans_a_day
    return render(request, "design/plan.html", context)


def simulation(request: HttpRequest, pk: int) -> HttpResponse:
    experiment, form = _read(request, pk)
    context: dict[str, Any] = {"experiment": experiment}
    if form.is_valid():
        try:
            compare = _personalising if experiment.personalise_by else _methods
            context |= (_always_on if experiment.is_always_on else compare)(experiment, form)
        except BadSetting as error:
            context["problem"] = f"The arms' {error.field.replace('_', ' ')} {error.complaint}"
        except ValueError as error:
            context["problem"] = str(error)
        context["supposed"] = form.supposed()
        context["gain"] = abs(form.supposed().lift) * experiment.practical_difference
    return render(request, "design/simulation.html", context)


@require_POST
def adopt(request: HttpRequest, pk: int) -> HttpResponse:
    """Keep the figures that are shown, and switch to the method that was picked, if one was."""
    experiment = get_object_or_404(Experiment, pk=pk)
    values: dict[str, Any] = {}
    if "method" in request.POST:
        values = {"method": request.POST["method"], "parameters": {}}
    form = FiguresForm(request.POST, experiment)
    try:
        if form.is_valid():
            values |= form.definition()
        elif not values or form.fields.keys() & request.POST.keys():
            raise ValidationError([f"{one.label}: {one.errors[0]}" for one in form if one.errors])
        edit_experiment(pk, values, *actor_and_time(request))
        messages.success(request, "The plan is saved.")
    except ValidationError as error:
        messages.error(request, " ".join(["Nothing was saved.", *error.messages]))
    except Refused as error:
        messages.error(request, str(error))
    return redirect("admin:experiment_launch", pk)


def _read(request: HttpRequest, pk: int) -> tuple[Experiment, FiguresForm]:
    experiment = get_object_or_404(Experiment.objects.select_related("metric"), pk=pk)
    return experiment, FiguresForm(request.GET or None, experiment)


def _lost(experiment: Experiment, form: FiguresForm) -> str:
    return "Conversions lost" if form.is_rate else f"{experiment.metric} lost"


def _methods(experiment: Experiment, form: FiguresForm) -> dict[str, Any]:
    found = planning.compare_methods(experiment, form.figures(), form.supposed())
    own = next(one for one in found if one.plan.method == experiment.method)
    steps_a_day = planning.simulated_steps(experiment)
    return _comparison(found, _lost(experiment, form), steps_a_day) | {"own": own}


def _always_on(experiment: Experiment, form: FiguresForm) -> dict[str, Any]:
    found = planning.play_always_on(experiment, form.figures(), form.supposed())
    context = _comparison(found, _lost(experiment, form), 1)
    return context | {"endless": context["rows"], "rows": []}


def _personalising(experiment: Experiment, form: FiguresForm) -> dict[str, Any]:
    worlds = []
    outcomes: list[Outcome] = []
    for differ in (True, False):
        pair = planning.play_halves(
            experiment, form.figures(), form.supposed(), halves_differ=differ
        )
        rows = list(zip(("Personalised", "One arm for everyone"), pair, strict=True))
        worlds.append({"halves_differ": differ, "rows": rows})
        outcomes += pair
    return {
        "worlds": worlds,
        "any": outcomes[0],
        "most_lost": max(one.cost for one in outcomes) or 1,
        "lost": _lost(experiment, form),
    }


def _comparison(simulations: tuple[Simulation, ...], lost: str, steps_a_day: int) -> dict[str, Any]:
    steps, is_short = len(simulations[0].cost_by_day), steps_a_day > 1
    x = [round(step * 24 / steps_a_day, 3) if is_short else step for step in range(steps + 1)]
    # The last method, the fixed split, is the yardstick, and gets the control's grey.
    colours = [*map(arm_colour, range(1, len(simulations))), arm_colour(0)]
    rows = [
        {"simulation": one, "label": one.plan.rules.label, "colour": colour}
        for one, colour in zip(simulations, colours, strict=True)
    ]
    series = [
        {
            "label": one.plan.rules.label,
            "colour": colour,
            "data": [float(f"{cost:.4g}") for cost in (0, *one.cost_by_day)],
        }
        for one, colour in zip(simulations, colours, strict=True)
    ]
    return {
        "rows": rows,
        "days": steps / steps_a_day,
        "step": is_short and 1 / steps_a_day,
        "runs": simulations[0].runs,
        "most_lost": max(one.cost for one in simulations) or 1,
        "lost": lost,
        "chart": {
            "x": x,
            "series": series,
            "xTitle": "Hour" if is_short else "Day",
            "yTitle": lost,
        },
    }
