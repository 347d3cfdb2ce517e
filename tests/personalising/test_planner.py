import pytest
from django.urls import reverse

from tests.factories import make_draft

pytestmark = pytest.mark.django_db
FIGURES = {"baseline": 20, "daily_units": 4000, "lift": 4}


def simulation(client, experiment):
    return client.get(reverse("admin:experiment_simulation", args=[experiment.pk]), FIGURES)


def test_the_planner_shows_what_personalising_saves_and_offers_no_other_method(manager):
    page = simulation(manager, make_draft(personalise_by=["device"], max_days=10))
    differing, alike = ([outcome for _, outcome in one["rows"]] for one in page.context["worlds"])
    # Whichever single arm is served, half of the units lose 4 points.
    assert differing[1].cost == pytest.approx(10 * 4000 * 0.04 / 2, rel=0.02)
    assert differing[0].cost < differing[1].cost / 2
    assert max(alike[0].cost, alike[1].cost) < differing[1].cost / 2
    assert alike[0].on_a_rule == 0
    assert 'name="method"' not in page.text


def test_a_test_of_hours_is_not_played(manager):
    experiment = make_draft(personalise_by=["device"], min_days=0, max_days=0.25)
    assert "too short" in simulation(manager, experiment).text
