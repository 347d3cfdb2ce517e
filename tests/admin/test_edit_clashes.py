"""The pages for metrics and people. Those for experiments and schedules are tested with them."""

import pytest
from django.contrib.auth.models import User
from django.urls import reverse

from experiments.access.people import add_person
from experiments.models import Metric
from tests.factories import ACTOR, LAUNCH, make_metric


def a_metric():
    return Metric, make_metric().pk, "admin:experiments_metric_change", "description", "name"


def a_person():
    person = add_person({"username": "pia", "role": "Viewer"}, ACTOR, LAUNCH)
    return User, person.pk, "admin:auth_user_change", "first_name", "last_name"


@pytest.mark.parametrize("make", [a_metric, a_person])
def test_a_clash_shows_their_version_and_a_second_save_replaces_only_that(admin_client, make):
    model, pk, route, shared, other = make()
    page = reverse(route, args=[pk])
    form = admin_client.get(page).context["form"]
    shown = {field.name: field.value() for field in form if field.value() is not None}

    def save(opened, changes):
        return admin_client.post(page, shown | changes | {"seen": opened.seal()})

    assert save(form, {shared: "First", other: "Theirs"}).status_code == 302
    refused = save(form, {shared: "Second"})

    assert "<pre>First</pre>" in refused.text
    assert model.objects.values_list(shared, other).get(pk=pk) == ("First", "Theirs")
    assert save(refused.context["form"], {shared: "Second"}).status_code == 302
    assert model.objects.values_list(shared, other).get(pk=pk) == ("Second", "Theirs")
