from datetime import timedelta

import time_machine

from experiments import demo, tasks
from experiments.events import ingest
from experiments.models import Assignment, Experiment, Metric, Observation
from tests.factories import ACTOR, LAUNCH, make_draft


def test_the_demo_shows_each_stage_keeps_running_and_goes_in_one_action(db, run_tasks):
    make_draft("mine")
    ingest.record_observations([{"unit": "ann", "event": "purchase"}], 0)
    demo.add_demo(LAUNCH)
    simulated = Experiment.objects.filter(simulated=True)
    assert {experiment.status for experiment in simulated} == {"draft", "running", "concluded"}
    assert simulated.filter(snapshot__needs_decision=True).exists()
    assert simulated.filter(arms__retired_at__isnull=False).exists()
    ends = {one.key: (one.status, one.chosen_arm and one.chosen_arm.key) for one in simulated}
    assert ends == {
        "demo-free-shipping": ("concluded", "over-50"),
        "demo-checkout-button": ("running", None),
        "demo-spin-to-win": ("concluded", "plain-form"),
        "demo-signup-prompt": ("running", None),
        "demo-headline": ("running", None),
        "demo-newsletter": ("running", None),
        "demo-product-page": ("running", None),
        "demo-carousel": ("running", None),
        "demo-plan-order": ("draft", None),
    }
    assert simulated.get(key="demo-carousel").snapshot.results.always_on.leader == "umbrellas"
    (change,) = simulated.get(key="demo-spin-to-win").snapshot.results.changes
    assert change.kind == "fading"
    found = simulated.get(key="demo-product-page").snapshot.results.personalisation
    assert [one.matters for one in found.attributes] == [True, False]
    assert {group.arm for group in found.groups} == {"classic", "compact"}
    best = simulated.get(key="demo-newsletter").snapshot.results.best_combination.options
    assert (best["wording"], best["seconds"] in (20, 30)) == ("Get 10% off", True)

    enrolled = Assignment.objects.count()
    with time_machine.travel(LAUNCH + timedelta(days=1)):
        tasks.tick()
    assert Assignment.objects.count() > enrolled
    assert not simulated.filter(snapshot__unhealthy=True).exists()

    demo.remove_demo(ACTOR, LAUNCH)
    demo.add_demo(LAUNCH)
    assert Experiment.objects.get().key == "mine"
    assert (Metric.objects.get().key, Observation.objects.get().unit) == ("purchase", "ann")
    assert not Assignment.objects.exists()
