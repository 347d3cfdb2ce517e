"""The page on which a person sees extreme values and their units, and rules on them."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.views.decorators.http import require_POST

from experiments.admin.design.consequences import consequences_of
from experiments.admin.forms.refusals import errors_shown_on
from experiments.admin.pages import actor_and_time, find_experiment, front_page, posted, render_page
from experiments.design.transitions import is_offered
from experiments.errors import Refused
from experiments.models import Experiment
from experiments.results import rulings
from experiments.shapes import MAX_NOTE_LENGTH
from experiments.stats.decision.suspect_values import describe_suspects

UNITS_LISTED = 100
DECISIONS = {
    "wrong": (
        "The values are wrong",
        "Such as a timestamp, or cents among dollars. Each unit counts as an average one of "
        "those in its arm that have a value.",
    ),
    "bots": (
        "The units are not people",
        "Such as a bot, or one id that sends for many. They are left out of this metric.",
    ),
    "real": (
        "The values are real",
        "Such as a yearly plan. They count in full, and the cap stays above them.",
    ),
}


class RulingForm(forms.Form):
    metric = forms.ChoiceField()
    decision = forms.ChoiceField(
        choices=[(name, name) for name in DECISIONS],
        error_messages={"required": "Say what these values are."},
    )
    limit = forms.FloatField(
        required=False,
        label="Limit (optional)",
        help_text="Left empty, the ruling covers the values reported above. Otherwise it covers "
        "those beyond this or, if they are real, up to it. It is rounded up to a power of two.",
    )
    note = forms.CharField(
        label="How do you know?", max_length=MAX_NOTE_LENGTH, widget=forms.Textarea({"rows": 2})
    )
    seen = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, experiment: Experiment, data: Any) -> None:
        self.suspects = rulings.suspect_values(experiment)
        self.reported = " ".join(f"{one.metric}:{one.above}:{one.up_to}" for one in self.suspects)
        first = self.suspects[0].metric if self.suspects else None
        super().__init__(data, initial={"metric": first, "seen": self.reported})
        metrics = rulings.rulable_metrics(experiment)
        self.fields["metric"] = forms.ChoiceField(choices=[(one.key, one.name) for one in metrics])

    def clean(self) -> None:
        if self.cleaned_data.get("limit") is None and self.cleaned_data["seen"] != self.reported:
            self.data = {**dict(self.data.items()), "seen": self.reported}
            raise forms.ValidationError("An update has changed the values above. Look again.")


def review_values(request: HttpRequest, pk: int) -> HttpResponse:
    experiment = find_experiment(pk)
    form = RulingForm(experiment, posted(request))
    if form.is_valid():
        with errors_shown_on(form):
            metric, decision, limit, note = (
                form.cleaned_data[name] for name in ("metric", "decision", "limit", "note")
            )
            actor, now = actor_and_time(request)
            ruling = rulings.rule_on_values(pk, metric, decision, limit, note, actor, now)
            messages.success(request, f"{ruling} The results are being updated.")
            return redirect(front_page(experiment))
    names = {arm.key: str(arm) for arm in experiment.arms.all()}
    units = rulings.suspect_units(experiment, UNITS_LISTED, timezone.now())
    return render_page(
        request,
        "results/values.html",
        "Extreme values",
        experiment=experiment,
        back=front_page(experiment),
        suspects=[
            {
                "sentence": describe_suspects(values, list(names.values())),
                "count": sum(values.units),
                "units": [
                    (one.unit, names[one.arm], f"{one.value:,.15g}")
                    for one in units
                    if one.metric == values.metric
                ],
            }
            for values in form.suspects
        ],
        rulings=experiment.rulings.select_related("metric"),
        can_rule=is_offered(experiment, "rule"),
        consequences=consequences_of("rule", experiment),
        decisions=[(name, *words) for name, words in DECISIONS.items()],
        form=form,
    )


@require_POST
def undo_ruling(request: HttpRequest, pk: int, ruling: int) -> HttpResponse:
    experiment = find_experiment(pk)
    try:
        rulings.undo_ruling(pk, ruling, *actor_and_time(request))
        messages.success(request, "Undid the ruling. The results are being updated.")
    except Refused as error:
        messages.error(request, str(error))
    return redirect(front_page(experiment))
