"""The part of Before launch that says how long the test would take, and by which method."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.utils.dates import WEEKDAYS
from django.views.decorators.http import require_POST

from experiments.admin.forms.fields import Number, from_percent
from experiments.admin.pages import actor_and_time
from experiments.design import planning
from experiments.design.baselines import estimate_baseline
from experiments.design.editing import edit_experiment
from experiments.errors import BadSetting, Refused
from experiments.metrics.kinds import is_rate
from experiments.models import Experiment
from experiments.models.fields import validate_positive
from experiments.results.display import arm_colour
from experiments.stats import Simulation

LIFTS = [
    (1, "Just worth having (hardest)"),
    (2, "Twice that"),
    (4, "Four times that"),
    (-1, "A loss, just worth avoiding"),
]
CHANGES = ("novelty", "half_life", "weekend", "launch_weekday")


class FiguresForm(forms.Form):
    baseline = Number("Today's level", min_value=-1e14, max_value=1e14)
    sd = Number(
        "Spread between units",
        "The standard deviation. For revenue it is often 5 to 10 times the level.",
        max_value=1e14,
        validators=[validate_positive],
    )
    daily_units = forms.IntegerField(label="Units a day", min_value=1, max_value=2_000_000_000)
    lift = forms.TypedChoiceField(label="Suppose one arm's gain is", choices=LIFTS, coerce=int)
    novelty = Number(
        "Novelty on its first day",
        "How much higher its metric starts. Negative for a dip.",
        unit="%",
        required=False,
        min_value=-90,
        max_value=1000,
        hint="0",
    )
    half_life = Number(
        "Novelty halves in", unit="days", required=False, min_value=0.1, max_value=365, hint="2"
    )
    weekend = Number(
        "At weekends",
        "How much higher than on other days, or lower.",
        unit="%",
        required=False,
        min_value=-90,
        max_value=300,
        hint="0",
    )
    launch_weekday = forms.TypedChoiceField(
        label="Launched on a", choices=WEEKDAYS.items(), coerce=int, required=False
    )

    def __init__(self, data: QueryDict | None, experiment: Experiment) -> None:
        self.experiment, self.is_rate = experiment, is_rate(experiment.metric)
        self.source = ""
        known = {} if data else self._known()
        self.asks = not data and None in known.values()
        super().__init__(None if self.asks else data or known, initial=known)
        if self.is_rate:
            del self.fields["sd"]
            self.fields["baseline"] = Number("Today's level", unit="%", min_value=0, max_value=100)

    def figures(self) -> planning.Figures:
        values = self.cleaned_data
        if not self.is_rate:
            return planning.Figures(values["baseline"], values["sd"], values["daily_units"])
        rate = from_percent(values["baseline"])
        sd = planning.rate_sd(rate, self.experiment.practical_difference)
        return planning.Figures(rate, sd, values["daily_units"])

    def supposed(self) -> planning.Supposed:
        values = self.cleaned_data
        return planning.Supposed(
            lift=values["lift"],
            novelty=from_percent(values["novelty"] or 0),
            half_life=values["half_life"] or planning.Supposed.half_life,
            weekend=from_percent(values["weekend"] or 0),
            launch_weekday=values["launch_weekday"] or 0,
        )

    @property
    def basics(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in CHANGES]

    @property
    def changes(self) -> list[forms.BoundField]:
        return [self[name] for name in CHANGES]

    @property
    def has_changes(self) -> bool:
        return any(self[name].value() for name in ("novelty", "half_life", "weekend"))

    def _known(self) -> dict[str, Any]:
        """The experiment's own figures, and history's where it has none."""
        experiment = self.experiment
        known = {"baseline": experiment.baseline, "daily_units": experiment.daily_units, "lift": 1}
        if experiment.is_pool:
            periods = 24 if experiment.cadence == Experiment.Cadence.HOURLY else 1
            known["daily_units"] = periods * len(experiment.members)
        if not self.is_rate:
            known["sd"] = None
        if None in known.values() and (
            past := estimate_baseline(experiment.metric, timezone.now())
        ):
            found = {"baseline": past.mean, "sd": past.sd or None, "daily_units": past.daily_units}
            for name, value in found.items():
                if known.get(name, 0) is None and value is not None:
                    known[name] = value if name == "daily_units" else float(f"{value:.3g}")
                    self.source = past.source
        if self.is_rate and known["baseline"] is not None:
            known["baseline"] *= 100
        return known


def plan(request: HttpRequest, pk: int) -> HttpResponse:
    """The figures and whether they are enough. Quick, so that it shows before the simulation."""
    experiment, form = _read(request, pk)
    context: dict[str, Any] = {"experiment": experiment, "form": form}
    if form.is_valid():
        figures = form.figures()
        try:
            outlook = planning.outlook(experiment, experiment.arms.count(), figures)
        except ValueError as error:
            form.add_error(None, str(error))
        else:
            relative = outlook.detectable / abs(figures.baseline) if figures.baseline else None
            context |= {"outlook": outlook, "detectable_share": relative}
    return render(request, "design/plan.html", context)


def simulation(request: HttpRequest, pk: int) -> HttpResponse:
    experiment, form = _read(request, pk)
    context: dict[str, Any] = {"experiment": experiment}
    if form.is_valid():
        try:
            found = planning.compare_methods(experiment, form.figures(), form.supposed())
        except BadSetting as error:
            context["problem"] = f"The arms' {error.field.replace('_', ' ')} {error.complaint}"
        except ValueError as error:
            context["problem"] = str(error)
        else:
            lost = "Conversions lost" if form.is_rate else f"{experiment.metric} lost"
            context |= _comparison(found, lost)
            context["supposed"] = form.supposed()
            context["gain"] = abs(form.cleaned_data["lift"]) * experiment.practical_difference
    return render(request, "design/simulation.html", context)


@require_POST
def adopt(request: HttpRequest, pk: int) -> HttpResponse:
    """Keep the figures that were tried, or switch to one of the methods compared."""
    experiment = get_object_or_404(Experiment, pk=pk)
    try:
        if "method" in request.POST:
            values: dict[str, Any] = {"method": request.POST["method"], "parameters": {}}
        elif (form := FiguresForm(request.POST, experiment)).is_valid():
            figures = form.figures()
            values = {"baseline": figures.baseline, "daily_units": figures.daily_units}
        else:
            raise ValidationError([f"{one.label}: {one.errors[0]}" for one in form if one.errors])
        edit_experiment(pk, values, *actor_and_time(request))
        messages.success(request, "The plan is saved.")
    except ValidationError as error:
        messages.error(request, " ".join(error.messages))
    except Refused as error:
        messages.error(request, str(error))
    return redirect("admin:experiment_launch", pk)


def _read(request: HttpRequest, pk: int) -> tuple[Experiment, FiguresForm]:
    experiment = get_object_or_404(Experiment.objects.select_related("metric"), pk=pk)
    return experiment, FiguresForm(request.GET or None, experiment)


def _comparison(simulations: tuple[Simulation, ...], lost: str) -> dict[str, Any]:
    days = len(simulations[0].cost_by_day)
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
        "days": days,
        "runs": simulations[0].runs,
        "most_lost": max(one.cost for one in simulations) or 1,
        "lost": lost,
        "chart": {"x": list(range(days + 1)), "series": series, "xTitle": "Day", "yTitle": lost},
    }
