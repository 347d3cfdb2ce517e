"""The newer kinds through the forms, the API, reports, bundles and sources."""

import pytest

from experiments.metrics.editing import describe_metric
from experiments.models import Experiment, Metric, Observation
from experiments.models.sources import Source
from experiments.reports.cards import card_for
from experiments.reports.digests import entry_for
from experiments.results.arrival import _feeds
from tests.admin.people import url, words
from tests.design.filling import Form
from tests.factories import make_metric, make_running
from tests.metrics.kinds.units import enrol_arm, send
from tests.metrics.rows import observe, update
from tests.transfer.importing import exported, load

pytestmark = pytest.mark.django_db

METRICS = {
    "p95": {"kind": "quantile", "event": "pay", "quantile": 0.95},
    "funnel": {"kind": "funnel", "event": "pay", "steps": ["cart", "pay"]},
    "days": {"kind": "active_days", "event": "cart", "window_hours": 48},
    "net": {"kind": "sum", "event": "pay", "subtract_event": "back", "subtract_window_hours": 336},
}
LEFT_OVER = {"event": "pay", "quantile": "50", "steps": "a, b", "subtract_event": "back"}


@pytest.mark.parametrize(
    ("name", "typed", "listed"),
    [
        ("p95", {"kind": "quantile", "quantile": "95"}, "p95 of pay"),
        ("funnel", {"kind": "funnel", "steps": "cart, pay"}, "in order, cart → pay"),
        ("days", {"kind": "active_days", "event": "cart", "window_hours": "2 days"}, "Days with"),
        ("net", {"kind": "sum"}, "less back within"),
    ],
)
def test_the_form_keeps_only_what_the_kind_uses(manager, name, typed, listed):
    Form(manager, url("experiments_metric_add")).save(LEFT_OVER | typed, name=name)
    expected = describe_metric(Metric(key=name, name=name, **METRICS[name]))
    metric = Metric.objects.get()
    assert describe_metric(metric) == expected
    assert listed in words(manager.get(url("experiments_metric_changelist")))

    for renamed in ("Before launch", "After launch"):
        Form(manager, url("experiments_metric_change", metric.pk)).save(name=renamed)
        assert describe_metric(Metric.objects.get()) == expected | {"name": renamed}
        make_running(renamed[0], metric=name)


def test_a_percentile_typed_as_a_fraction_is_refused(manager):
    typed = {"name": "Slow", "kind": "quantile", "event": "load", "quantile": "0.95"}
    assert "such as 95 for p95" in Form(manager, url("experiments_metric_add")).refused(typed).text


def test_retention_is_a_ready_choice_on_both_forms(manager):
    typed = {"name": "Back", "event": "open", "kind": "retention_day_7"}
    Form(manager, url("experiments_metric_add")).save(typed)
    make_metric("net", **METRICS["net"] | {"event": "open"})
    for kind in ("retention_day_7", "retention_week_2", "sum"):
        form = Form(manager, url("experiments_experiment_add"))
        form.save(typed, kind=kind, metric="+", baseline="20")
    made = [
        (one.metric.name, one.metric.delay_hours, one.metric.window_hours, one.baseline)
        for one in Experiment.objects.order_by("pk")
    ]
    assert made == [
        ("Back", 168, 24, 0.2),
        ("Open week-2 retention", 168, 168, 0.2),
        ("Open total", 0, 24, 20),
    ]


@pytest.mark.parametrize(
    ("values", "field"),
    [
        ({"kind": "quantile"}, "quantile"),
        ({"kind": "quantile", "quantile": 95}, "quantile"),
        ({"kind": "sum", "quantile": 0.5}, "quantile"),
        ({"kind": "funnel", "steps": ["pay"]}, "steps"),
        ({"kind": "funnel", "steps": ["pay", "pay"]}, "steps"),
        ({"kind": "funnel", "steps": ["cart", " "]}, "steps"),
        ({"kind": "count", "subtract_event": "back"}, "subtract_event"),
        ({"kind": "sum", "subtract_event": "pay"}, "subtract_event"),
        (METRICS["net"] | {"subtract_window_hours": 2}, "subtract_window_hours"),
        ({"kind": "ratio", "numerator": "funnel", "denominator": "funnel"}, "numerator"),
    ],
)
def test_the_api_names_the_field_at_fault(api, values, field):
    steps = {"key": "funnel", "name": "Funnel", "kind": "funnel", "steps": ["cart", "pay"]}
    assert api.post("/api/v1/metrics", steps).json()["steps"] == ["cart", "pay"]
    response = api.post("/api/v1/metrics", {"key": "m", "name": "M", "event": "pay"} | values)
    assert response.status_code == 400
    assert f'"{field}' in response.text


@pytest.fixture
def shop():
    for key, values in METRICS.items():
        make_metric(key, **values)
    guardrails = [{"metric": "p95", "tolerance": 5}]
    experiment = make_running(
        metric="funnel", guardrails=guardrails, secondary_metrics=["days", "net"], ask_first=True
    )
    for arm in (0, 1):
        units = enrol_arm(experiment, arm, 40)
        observe(units[:20], 2, "cart")
        send((unit, "pay", 3, 10.0 + number) for number, unit in enumerate(units[10 + 5 * arm :]))
        observe(units[-3:], 50, "back", values=4)
    return experiment


def test_a_bundle_brings_every_event_that_the_kinds_read(shop):
    def figures(results):
        tables = [results, *results.guardrails, *results.secondary]
        return [(one.metric, [(arm.mean, arm.difference) for arm in one.arms]) for one in tables]

    before, bundle = update(shop, 400).results, exported(shop, "bundle")
    for model in (Observation, Experiment, Metric):
        model.objects.all().delete()
    assert load(bundle, "bundle").state == "done"
    assert figures(update(Experiment.objects.get(), 400).results) == figures(before)


def test_a_report_gives_a_funnels_steps(shop):
    update(shop, 60)
    card = card_for(entry_for(shop), "UTC")
    steps = "cart 20 (50% got here, 50% dropped off), then pay 5 (25% got here, 75% dropped off)"
    assert f"green: {steps}." in card.findings


def test_a_source_of_any_of_its_events_holds_a_metrics_windows(shop):
    observations = {"kind": Source.Kind.OBSERVATIONS, "complete_from": shop.started_at}
    fed = {
        event: {one.key for one in Metric.objects.all() if _feeds(source, one)}
        for event in ("cart", "back")
        for source in [Source(**observations, events=[event])]
    }
    assert fed == {"cart": {"funnel", "days"}, "back": {"net"}}
