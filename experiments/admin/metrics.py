"""The pages for metrics."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import Count, Exists, OuterRef
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from experiments.metrics import editing
from experiments.metrics.events import event_names
from experiments.metrics.kinds import KINDS, event_kinds
from experiments.metrics.ready import kind_chosen, measure_choices, settings_of
from experiments.models import Event, Experiment, Metric
from experiments.results.before_launch.metric_previews import preview_metric

from .forms.durations import Duration
from .forms.editing import EditingForm
from .forms.fields import (
    Conditions,
    Items,
    Key,
    Text,
    clean_conditions,
    fix,
    free_key,
    ignore_hidden,
)
from .forms.measures import Measure, Percent
from .forms.refusals import errors_shown_on
from .forms.widgets import Select
from .lists import Section, confirm_and_delete, finish_in, render_list
from .pages import actor_and_time, posted, render_page

METRICS = Section("Metrics", "admin:experiments_metric_changelist")


class MetricForm(EditingForm):
    name = Text("Name", required=True, max_length=200, hint="Such as Purchase rate")
    key = Key("Key in code", max_length=100)
    description = Text("Description", rows=2)
    kind = Measure(choices=lambda: measure_choices(KINDS))
    event = Text(
        "Event",
        "The name that your application sends when it happens.",
        hint="Such as purchase",
        attrs={"list": "events"},
    )
    steps = Items(
        "Steps",
        "The events in their order, with commas between them. Filters apply to every step.",
        hint="Such as cart, pay",
    )
    quantile = Percent(
        "Percentile", "95 gives p95, which 95% of values are under. 50 is the median.", hint="95"
    )
    subtract_event = Text(
        "Subtract",
        "An event whose values come off the total. Filters apply to it too.",
        hint="Such as refund",
        attrs={"list": "events"},
    )
    subtract_window_hours = Duration(
        "Subtracted for",
        "14 days if left empty. A verdict waits for this time to pass.",
        stored="hour",
        required=False,
    )
    filters = Conditions(
        "Filters",
        "Only events that meet these count. Name a property, a path such as product.category, "
        "or value for the event's own value.",
        subject="Property",
    )
    window_hours = Duration("Counts for", "A verdict waits for this time to pass.", stored="hour")
    delay_hours = Duration(
        "Starting after",
        "From when a unit first gets its arm.",
        stored="hour",
    )
    numerator = forms.ChoiceField(label="Divide", widget=Select, required=False)
    denominator = forms.ChoiceField(label="By", widget=Select, required=False)
    higher_is_better = forms.TypedChoiceField(
        label="Direction",
        choices=[(True, "Higher is better"), (False, "Lower is better")],
        coerce=lambda value: str(value) == "True",
    )
    cap_outliers = forms.BooleanField(
        label="Cap outliers",
        help_text="Keeps one huge or mistyped value from choosing the winner. A ratio "
        "follows this setting, and not that of its parts.",
        required=False,
    )

    def __init__(self, data: QueryDict | None, metric: Metric, measured: bool) -> None:
        super().__init__(data, use_required_attribute=False)
        self.recall(f"metric {metric.pk}", editing.describe_metric(metric), measured)
        self.initial, measured = dict(self.seen), self.state
        parts = Metric.objects.filter(kind__in=event_kinds()).exclude(key=self.seen["key"])
        choices = [("", "Choose a metric"), *parts.values_list("key", "name")]
        for name, field in self.fields.items():
            if isinstance(field, forms.ChoiceField) and name in editing.PARTS:
                field.choices = choices
            if measured and name not in ("name", "description"):
                fix(field)

    def clean_filters(self) -> Any:
        return clean_conditions(self, "filters")

    def clean(self) -> None:
        if choice := self.cleaned_data.get("kind"):
            ignore_hidden(self, _fields_unused_by(_fields_asked(choice)))

    def definition(self) -> dict[str, Any]:
        """What was seen with the person's changes, less whatever its kind has no use for."""
        values = {**self.initial, **{name: self.cleaned_data[name] for name in self.changed_data}}
        values["filters"] = values["filters"] or []
        values |= settings_of(values["kind"])
        kind, blank = KINDS[values["kind"]], editing.describe_metric(Metric())
        unused = _fields_unused_by(kind.fields)
        if "kind" not in self.changed_data:
            unused &= set(editing.PARTICULAR)
        values |= {name: blank[name] for name in unused}
        for name in editing.PARTS:
            values[name] = (values[name] or None) if name in kind.parts else None
        others = Metric.objects.exclude(key=self.initial["key"]).values_list("key", flat=True)
        return values | {"key": values["key"] or free_key(values["name"], "metric", others)}


def _fields_asked(choice: str) -> list[str]:
    return [name for name in kind_chosen(choice).fields if name not in settings_of(choice)]


def _fields_unused_by(used: Iterable[str]) -> set[str]:
    return {name for kind in KINDS.values() for name in kind.fields}.difference(used)


def list_metrics(request: HttpRequest) -> HttpResponse:
    rows = Metric.objects.select_related("numerator", "denominator").annotate(
        uses=Count("experiments"), arrives=Exists(Event.objects.filter(name=OuterRef("event")))
    )
    rows = rows.order_by("name", "pk")
    return render_list(request, METRICS, "metrics/metrics.html", rows, "name", "key", "event")


def change_metric(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    metric = Metric() if pk is None else get_object_or_404(Metric, pk=pk)
    measured_by = None
    if pk is not None:
        started = editing.experiments_using(metric).exclude(status=Experiment.Status.DRAFT)
        measured_by = started.first()
    form = MetricForm(posted(request), metric, bool(measured_by))
    if pk is None and not form.is_bound:  # a source's page links here with one of its events
        form.initial["event"] = request.GET.get("event", "")
    if form.is_valid():
        with errors_shown_on(form):
            actor, now = actor_and_time(request)
            if pk is None:
                saved = editing.create_metric(form.definition(), actor, now)
            else:
                saved = editing.edit_metric(pk, form.definition(), actor, now, seen=form.seen)
            return finish_in(request, METRICS, f"Saved {saved}.")
    return render_page(
        request,
        "metrics/metric.html",
        "New metric" if pk is None else metric.name,
        section=METRICS,
        form=form,
        measured_by=measured_by,
        events=event_names(),
        shown_for=_kinds_using_each_field(),
        preview_url=reverse("admin:metric_preview", args=[pk] if pk else []),
        delete_url=pk and reverse("admin:experiments_metric_delete", args=[pk]),
    )


@require_POST
def show_preview(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    """The value on recent data of the metric that the form shows, however unfinished its name."""
    stored = Metric() if pk is None else get_object_or_404(Metric, pk=pk)
    form = MetricForm(request.POST, stored, measured=False)
    context = {}
    if form.errors.keys() <= set(editing.LABELS):
        form.cleaned_data |= dict.fromkeys(editing.LABELS, "")
        with suppress(ValidationError):
            metric = editing.unsaved_metric(form.definition())
            metric.simulated = stored.simulated
            context = {"metric": metric, "preview": preview_metric(metric, timezone.now())}
    return render(request, "metrics/preview.html", context)


def _kinds_using_each_field() -> dict[str, str]:
    """As conditions for the page's `data-when`."""
    users = defaultdict(list)
    for name, _ in measure_choices(KINDS):
        for field in _fields_asked(name) + ["cap_outliers"] * kind_chosen(name).is_capped:
            users[field].append(name)
    return {field: f"kind={','.join(names)}" for field, names in users.items()}


def delete_metric(request: HttpRequest, pk: int) -> HttpResponse:
    metric = get_object_or_404(Metric, pk=pk)
    refusal = editing.why_metric_kept(metric)
    return confirm_and_delete(request, METRICS, metric, editing.delete_metric, refusal=refusal)
