from dataclasses import replace

import pytest
from django.db import transaction
from django.utils import timezone

from experiments.design import lifecycle
from experiments.design.transitions import is_offered
from experiments.models import Experiment
from experiments.reports import rendering, sharing
from experiments.reports.digests import current_digest, entry_for
from experiments.results.headlines import experiment_state, for_listing, headline_for, listed_state
from experiments.results.latest import current_results
from tests.admin import scenes
from tests.admin.people import signed_in, url, words
from tests.factories import ACTOR, make_running
from tests.metrics.rows import at, fill, update

pytestmark = pytest.mark.django_db

STEPS = {
    **{
        name: lifecycle.STEPS[name] for name in ("pause", "resume", "close", "roll_back", "archive")
    },
    "ship": lambda pk, actor, now: lifecycle.ship(pk, "green", actor, now),
}


def collecting(**values):
    experiment = make_running(**values)
    fill(experiment, [20, 22])
    update(experiment, 26)
    return experiment


def awaiting_harm():
    return scenes.harmed(ask_first=True)


def after(experiment, steps):
    for step in steps.split():
        STEPS[step](experiment.pk, ACTOR, at(100))
    experiment.refresh_from_db()
    return headline_for(experiment_state(experiment, current_results(experiment)))


def reachable(pk, seen):
    """Puts the experiment into each state that its actions lead to, once."""
    experiment = Experiment.objects.get(pk=pk)
    flags = (experiment.closed_at, experiment.archived_at, experiment.chosen_arm_id)
    if (state := (experiment.status, *flags)) in seen:
        return
    seen.add(state)
    yield experiment
    for name, step in STEPS.items():
        if is_offered(experiment, name):
            with transaction.atomic():
                step(pk, ACTOR, at(100))
                yield from reachable(pk, seen)
                transaction.set_rollback(True)


@pytest.mark.parametrize(
    "scene", [make_running, collecting, scenes.decided, scenes.skewed, awaiting_harm]
)
def test_every_reachable_state_has_one_true_headline(scene):
    statuses = set()
    for experiment in reachable(scene().pk, set()):
        statuses.add(status := experiment.status)
        page = after(experiment, "")
        listed = headline_for(listed_state(for_listing(Experiment.objects.all()).get()))
        assert listed == page == entry_for(experiment).headline
        step = page.next_step
        assert not step.action or is_offered(experiment, step.action)
        assert page.splits_traffic == (status == "running")
        assert page.sentence.startswith("Paused") == (status == "paused")
        if status != "running":
            for untrue in ("Collecting", "goes on", "Nothing to do"):
                assert untrue not in page.sentence + step.text
        if status == "concluded":
            assert page.sentence.startswith(f"Everyone now gets {experiment.chosen_arm}")
            assert "Ship " not in page.sentence
            assert page.tone != "good" or experiment.chosen_arm.key == "green"
    assert statuses == {"running", "paused", "closed", "concluded"}


def test_after_a_rollback_everything_leads_with_what_is_served(api):
    experiment, manager = scenes.decided(), signed_in()
    assert "green: it beats the control by" in after(experiment, "ship").sentence
    after(experiment, "roll_back")
    update(experiment, 101)
    said = (
        "Everyone now gets control: someone rolled back to the control, though the verdict "
        "chose green."
    )
    link = sharing.url_of(sharing.create_share_link(experiment, 1, "", ACTOR, timezone.now()))
    pages = [url("experiment_results", experiment.pk), "/admin/", "/admin/?q=checkout", link]
    report = rendering.as_text(current_digest(experiment, at(102)))
    for text in [report, *(words(manager.get(page)) for page in pages)]:
        assert said in text
        assert "Ship green" not in text
    results = api.get("/api/v1/experiments/checkout/results").json()
    assert (results["headline"]["label"], results["headline"]["sentence"]) == ("Rolled back", said)
    assert results["verdict"]["text"].startswith("Ship green")


@pytest.mark.parametrize("method", ["earn", "prove", "fixed"])
def test_harm_by_the_only_treatment_ends_the_test_before_its_minimum_days(method):
    experiment = scenes.harmed(method=method)
    assert (experiment.status, experiment.chosen_arm.key) == ("concluded", "control")
    assert after(experiment, "").sentence == (
        "Everyone now gets control. "
        "green did harm to a guardrail, and no treatment is left to test."
    )


def test_one_that_asks_first_asks_at_once_after_such_harm():
    headline = after(awaiting_harm(), "")
    assert (headline.label, headline.next_step.action) == ("Did harm", "roll_back")
    assert headline.to_decide == (headline.sentence,)


@pytest.mark.parametrize("step", ["pause", "close"])
def test_no_shares_or_forecast_are_shown_while_no_unit_enters(step):
    experiment, manager = collecting(), signed_in()
    page = url("experiment_results", experiment.pk)
    for shown in (True, False):
        text = words(manager.get(page))
        assert ("Share of traffic" in text, "Progress to a verdict" in text) == (shown, shown)
        after(experiment, step if shown else "")


def test_a_verdict_is_no_advice_once_its_arm_is_retired_and_says_if_it_will_act():
    state = experiment_state(experiment := scenes.decided(), current_results(experiment))
    overtaken = headline_for(replace(state, retired=["green"]))
    assert overtaken.sentence == "green was retired after the verdict that chose it."
    assert (overtaken.next_step.action, overtaken.to_decide) == ("", ())
    assert "next update acts" in headline_for(replace(state, ask_first=False)).next_step.text
