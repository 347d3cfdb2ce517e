import pytest
from django.core.exceptions import ValidationError
from django.urls import reverse

from experiments.admin.design.snippets import snippets
from experiments.admin.forms.durations import Duration
from experiments.design import lifecycle
from experiments.models import Experiment
from experiments.models.reports import Message
from experiments.reports.digests import current_digest
from tests.design.filling import Form, text_of
from tests.factories import ACTOR, LAUNCH, make_draft, make_metric, make_running
from tests.metrics.rows import enrol, named
from tests.reports.helpers import make_schedule, work
from tests.results.minutes import make_headline, minute, serve, tick
from tests.results.test_home import listed

pytestmark = pytest.mark.django_db

EXPERIMENTS = "/api/v1/experiments"
STORY = {
    "key": "story-17",
    "name": "Story 17",
    "metric": "click",
    "practical_difference": 0.002,
    "arms": [{"key": "a", "payload": "Rates rise"}, {"key": "b", "payload": "Loans cost more"}],
    "max_days": 0.25,
    "start": True,
}


@pytest.fixture
def click():
    return make_metric("click", window_hours=0.25)


def test_one_call_starts_a_headline_test_and_a_repeat_changes_nothing(api, click):
    first, again = api.post(EXPERIMENTS, STORY), api.post(EXPERIMENTS, STORY)
    assert (first.status_code, again.status_code, again.json()) == (201, 200, first.json())
    made = first.json()
    assert (made["status"], made["cadence"], made["min_days"]) == ("running", "minutely", 1 / 32)
    assert Experiment.objects.get().activities.count() == 2


def test_a_repeat_does_not_undo_what_happened_since(api, click):
    api.post(EXPERIMENTS, STORY)
    api.post(f"{EXPERIMENTS}/story-17/arms", {"key": "c"})
    api.patch(f"{EXPERIMENTS}/story-17", {"name": "Renamed"})
    api.post(f"{EXPERIMENTS}/story-17/stop", {"arm": "b"})
    again = api.post(EXPERIMENTS, STORY).json()
    assert (again["name"], again["chosen_arm"], len(again["arms"])) == ("Renamed", "b", 3)


@pytest.mark.parametrize(
    "change", [{"arms": [{"key": "a"}, {"key": "b", "payload": "New"}]}, {"method": "prove"}]
)
def test_another_test_under_the_same_key_is_refused(api, click, change):
    api.post(EXPERIMENTS, STORY)
    refused = api.post(EXPERIMENTS, STORY | change)
    assert refused.status_code == 409
    assert f"differs in {next(iter(change))}" in refused.content.decode()


def test_someones_draft_is_not_started_and_a_failed_start_leaves_none(api, click, monkeypatch):
    make_draft("story-17", metric="click")
    assert api.post(EXPERIMENTS, STORY).status_code == 409

    def refuse(*arguments):
        raise ValidationError("No room.")

    monkeypatch.setattr(lifecycle, "take_slice", refuse)
    assert api.post(EXPERIMENTS, STORY | {"key": "other"}).status_code == 400
    assert [one.status for one in Experiment.objects.all()] == ["draft"]


def test_finished_short_tests_are_put_away_on_the_home_page(viewer):
    make_running()
    finished, _ = make_headline(now=LAUNCH), make_headline("live")
    lifecycle.ship(finished.pk, "b", ACTOR, minute(90))
    assert [key for _, key in listed(viewer)] == ["checkout", "live"]
    assert (
        listed(viewer, show="short")
        == listed(viewer, q="story")
        == [("Finished short tests", "story")]
    )


def test_short_tests_alert_and_are_listed_in_digests_only_when_a_person_is_needed():
    make_schedule(alerts=True)
    tests = [make_headline(), make_headline("asks", ask_first=True), make_headline("unseen")]
    broken = make_headline("broken")
    for experiment in tests[:2]:
        serve(experiment, minute(experiment.key == "asks"), [0.1, 0.4, 0.1], units=900)
    enrol(broken, named("u", 200), 0, hours=0.5)
    for number in (100, 360):
        tick(minute(number))
        work(minute(number))
    titles = {message.content["title"] for message in Message.objects.all()}
    assert titles == {"Verdict reached: Asks", "Health problem: Broken"}
    digest = current_digest(None, minute(361))
    assert [entry.key for entry in digest.experiments] == ["asks", "broken"]
    assert digest.summary.endswith("Short tests: 2 finished, 0 under way.")


@pytest.mark.parametrize(
    ("typed", "days", "shown"),
    [
        ("14", 14, "14 days"),
        (" 2 Weeks", 14, "14 days"),
        ("6h", 0.25, "6 hours"),
        ("1.5 days", 1.5, "36 hours"),
        ("50 mins", 50 / 1440, "50 minutes"),
        ("0.0123", 0.0123, "0.0123 days"),
    ],
)
def test_a_duration_is_typed_and_shown_in_any_unit(typed, days, shown):
    field = Duration("Length", stored="day")
    assert (field.clean(typed), field.prepare_value(days)) == (days, shown)
    assert not field.has_changed(days, shown)


@pytest.mark.parametrize("typed", ["soon", "6 m", "6s", "hours", "1,5 h", "nan", "1e999 h"])
def test_a_duration_that_could_be_misread_is_refused(typed):
    with pytest.raises(ValidationError):
        Duration("Length", stored="day").clean(typed)


def test_the_code_to_copy_names_a_headline_test_in_its_clicks():
    code = snippets(make_headline(), "http://example.com", "key")
    assert 'manyarm.track("click", "user-42", experiment="story")' in code["Python"]
    assert '{ experiment: "story" }' in code["JavaScript"]
    assert '"unit": "user-42", "experiment": "story"}]' in code["HTTP"]


def test_the_form_makes_a_test_of_hours_and_does_not_leave_it_to_the_night(manager):
    form = Form(manager, reverse("admin:experiment_edit", args=[make_draft().pk]))
    hours = {"min_days": "45 min", "max_days": "6 hours"}
    assert "over before night" in text_of(form.submit(hours))
    form.save(hours, cadence="minutely")
    stored = Experiment.objects.values_list("min_days", "max_days", "cadence").get()
    assert stored == (1 / 32, 0.25, "minutely")
