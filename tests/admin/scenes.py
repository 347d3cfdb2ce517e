"""Experiments in the states that pages must show, made by real updates."""

from tests.factories import make_metric, make_running
from tests.metrics.rows import enrol, fill, named, observe, update

MARKUP = '<img src=x onerror="alert(1)"></script>&amp;'


def decided(key="checkout", **values):
    """Green has won, and a person must ship it."""
    plan = {"method": "prove", "practical_difference": 0.05, "min_days": 1}
    experiment = make_running(key, ask_first=True, **plan | values)
    fill(experiment, [20, 80])
    update(experiment, 26)
    update(experiment, 50)
    return experiment


def skewed(key="skewed"):
    """One arm has four times its share of units."""
    experiment = make_running(key)
    for arm, count in enumerate([100, 400]):
        observe(enrol(experiment, named(f"{key}{arm}", count), arm)[: count // 10])
    update(experiment, 26)
    return experiment


def harmed(key="harmed", **values):
    """On the second of seven days, a guardrail has retired the only treatment."""
    make_metric(f"{key}-refund", name="Refunds", higher_is_better=False)
    guardrails = [{"metric": f"{key}-refund", "tolerance": 0.1}]
    experiment = make_running(key, guardrails=guardrails, **values)
    for arm, refunds in enumerate([5, 150]):
        units = enrol(experiment, named(f"{key}{arm}", 200), arm)
        observe(units[:30])
        observe(units[:refunds], event=f"{key}-refund")
    update(experiment, 26)
    return experiment


def rich(key="rich", arms=3, label="Arm", units=100):
    """A guardrail that the last arm harms, a secondary metric and segments, named by `label`."""
    for event, kind in [("buy", "conversion"), ("refund", "conversion"), ("spend", "sum")]:
        values = {"name": f"{label} {event}", "higher_is_better": event != "refund"}
        make_metric(f"{key}-{event}", kind=kind, **values)
    experiment = make_running(
        key,
        name=f"{label} test",
        hypothesis=f"{label} helps",
        tags=[label],
        metric=f"{key}-buy",
        arms=[
            {"key": f"{label}-{n}", "name": f"{label} {n}", "payload": label} for n in range(arms)
        ],
        guardrails=[{"metric": f"{key}-refund", "tolerance": 0.1}],
        secondary_metrics=[f"{key}-spend"],
        segment_by=[label],
    )
    for arm in range(arms):
        for side in ("left", "right"):
            ids = named(f"{key}-{arm}-{side}", units // 2)
            enrol(experiment, ids, arm, attributes={label: f"{label} {side}"})
            buyers = ids[: len(ids) // 5 + arm % 3]
            observe(buyers, event=f"{key}-buy")
            observe(buyers, event=f"{key}-spend", values=20.0, properties={"note": label})
            observe(ids[: None if arm == arms - 1 else 2], event=f"{key}-refund")
    update(experiment, 26)
    update(experiment, 50)
    return experiment


def pages_of(experiment):
    """The address of each reading and deciding page."""
    base = f"/admin/experiments/experiment/{experiment.pk}"
    return {
        "home": "/admin/",
        "results": f"{base}/results/",
        "earlier results": f"{base}/results/{experiment.snapshots.first().pk}/",
        "timeline": f"{base}/timeline/",
        "history": f"{base}/history/?updates=on",
        "all history": "/admin/experiments/activity/?updates=on",
        "ship": f"{base}/do/ship/",
        "lookup": f"/admin/experiments/experiment/lookup/?unit={experiment.key}-1-left-0",
    }
