"""The form that writes a source."""

from typing import Any

from django import forms
from django.conf import settings
from django.db.models import Q
from django.http import QueryDict

from experiments.admin.forms.editing import EditingForm
from experiments.admin.forms.fields import Key, Text, fix
from experiments.models import Experiment
from experiments.models.sources import Source
from experiments.transfer.sources.editing import describe_source

FOLDED = ("time_zone", "usual_delay_hours", "look_back_days", "every_hours", "time_limit_seconds")


def _whole_number(label: str, unit: str, help_text: str = "") -> forms.IntegerField:
    field = forms.IntegerField(label=label, help_text=help_text)
    field.unit = unit  # type: ignore[attr-defined]
    return field


class SourceForm(EditingForm):
    key = Key("Name", required=True, max_length=100, hint="Such as orders")
    connection = forms.ChoiceField(label="Connection")
    kind = forms.ChoiceField(label="Its rows are", choices=Source.Kind.choices)
    experiment = forms.ChoiceField(
        label="Experiment",
        required=False,
        help_text="Assignments need one. Observations then count in that one alone.",
    )
    query = Text(
        "Query",
        "Observations have the columns unit, event and time, and may have value and id. "
        "Assignments have unit, arm and time. Links have anonymous and unit, and may have time. "
        "Manyarm adds the condition on time itself.",
        required=True,
        rows=9,
        attrs={"spellcheck": "false", "class": "ma-query"},
    )
    live = forms.BooleanField(
        label="Rows are there as soon as they happen",
        required=False,
        help_text="Tick this for your application's own database, and not for a warehouse that is "
        "loaded in batches. Without it, results are complete only up to the newest row.",
    )
    time_zone = Text("Time zone", "Of times and dates that name none.", required=True)
    usual_delay_hours = _whole_number(
        "Usual delay", "hours", "Warn when the rows are further behind than this."
    )
    look_back_days = _whole_number(
        "Look back", "days", "Rows this recent are read again, for late, changed and deleted ones."
    )
    every_hours = _whole_number("Pull every", "hours", "And before each update that needs it.")
    time_limit_seconds = _whole_number("Time limit", "seconds", "For each query.")

    def __init__(self, data: QueryDict | None, source: Source, start: dict[str, Any]) -> None:
        super().__init__(data, use_required_attribute=False)
        self.recall(f"source {source.pk}", describe_source(source))
        self.initial = {**self.seen, **start}
        names = dict.fromkeys([*settings.MANYARM_CONNECTIONS, *filter(None, [source.connection])])
        unfinished = ~Q(status=Experiment.Status.CONCLUDED) & Q(simulated=False)
        experiments = Experiment.objects.filter(unfinished | Q(pk=source.experiment_id))
        choices = {
            "connection": [(name, name) for name in names],
            "experiment": [("", "Any"), *experiments.values_list("key", "name")],
        }
        for name, field in self.fields.items():
            if isinstance(field, forms.ChoiceField) and name in choices:
                field.choices = choices[name]
        if source.pk:
            fix(self.fields["key"])
            fix(self.fields["kind"])
        if source.pk and source.kind != Source.Kind.OBSERVATIONS:
            fix(self.fields["experiment"])

    def definition(self) -> dict[str, Any]:
        return self.cleaned_data | {"experiment": self.cleaned_data["experiment"] or None}

    def folded(self) -> list[forms.BoundField]:
        return [self[name] for name in FOLDED]

    def has_folded_errors(self) -> bool:
        return any(name in self.errors for name in FOLDED)
