"""A form saves what it shows, or marks the field at fault."""

import pytest
from django.core.exceptions import ValidationError
from django.urls import reverse

from experiments.design import editing, lifecycle
from experiments.design.definitions import describe_experiment
from experiments.models import Arm, ExclusionGroup, Experiment, Metric, Tag
from tests.design.filling import Form
from tests.factories import ACTOR, LAUNCH, make_draft, make_metric, make_running

GUARDRAIL = {"guardrails": ["g"], "g-metric": "purchase", "g-tolerance": "1"}
SECOND = {"guardrails": ["g", "h"], "h-metric": "purchase", "h-tolerance": "2"}


def settings_of(client, experiment):
    return Form(client, reverse("admin:experiment_edit", args=[experiment.pk]))


@pytest.mark.parametrize(
    ("typed", "field", "words"),
    [
        ({"key": "my key"}, "key", "no spaces"),
        ({"change": "2e-12"}, "change", "Enter a number from"),
        ({"arms-1-key": "control"}, "arms-1-key", "listed twice"),
        ({"arms-1-key": "Control"}, "arms-1-key", "more than letter case"),
        ({"arms-0-name": "Été", "arms-1-name": "ÉTÉ"}, "arms-1-name", "Another arm has this name"),
        ({"arms-0-name": "Green"}, "arms-0-name", "Another arm has this name"),
        ({"arms-0-testers": "qa", "arms-1-testers": "b, qa"}, "arms-1-testers", "listed twice"),
        ({"arms-1-payload": "1.10"}, "arms-1-payload", 'Type 1.1 for that, or "1.10"'),
        (GUARDRAIL | {"g-tolerance": "150"}, "g-tolerance", "would guard nothing"),
        (GUARDRAIL | SECOND, "h-metric", "listed twice"),
        ({"members": "AAPL; MSFT"}, "members", "A pool of one"),
        ({"members": '"AAPL\nMSFT'}, "members", "not closed"),
        ({"tags": "x" * 51}, "tags", "at most 50"),
    ],
)
def test_a_slip_marks_its_own_field(manager, typed, field, words):
    page = settings_of(manager, make_draft()).refused(typed)

    assert f'id="id_{field}_error"' in page.response.text
    assert words in page.text


def test_a_wrong_value_in_a_field_that_no_longer_applies_is_ignored(manager):
    experiment = make_draft()
    make_metric("visits", kind="count")
    half_made = '[{"attribute": "plan", "operator": "equals", "value": ""}]'

    settings_of(manager, experiment).save(group_share="500", name="Saved")
    Form(manager, reverse("admin:experiments_metric_add")).save(
        name="Ratio",
        kind="ratio",
        numerator="purchase",
        denominator="visits",
        filters=half_made,
        window_hours="",
    )

    assert Experiment.objects.values_list("name", "group_share").get() == ("Saved", 0.5)
    assert Metric.objects.get(key="ratio").filters == []


def test_ids_are_split_at_commas_unless_quoted_and_are_counted(manager):
    experiment = make_draft(members=["Smith, Inc.", '"Q"'])
    page = settings_of(manager, experiment)

    more = page.values["members"][0] + "\r\nAAPL, MSFT,\r\n"
    page.save({"members": more, "arms-1-testers": "ana,bo", "arms-1-payload": '"1.10"'})

    saved = describe_experiment(Experiment.objects.get())
    assert saved["members"] == ["Smith, Inc.", '"Q"', "AAPL", "MSFT"]
    assert [one["unit"] for one in saved["testers"]] == ["ana", "bo"]
    assert saved["arms"][1]["payload"] == "1.10"
    page = settings_of(manager, experiment)
    assert "4 members" in page.text
    assert "2 testers" in page.text
    assert page.values["arms-1-payload"] == ['"1.10"']


def test_arms_that_were_alike_before_do_not_block_an_edit(db):
    experiment = make_running()
    Arm.objects.update(name="Same")

    editing.add_arm(experiment.pk, {"key": "blue"}, ACTOR, LAUNCH)

    with pytest.raises(ValidationError, match="Arm 4, key: Another arm"):
        editing.add_arm(experiment.pk, {"key": "BLUE"}, ACTOR, LAUNCH)


def test_tags_and_groups_differ_by_more_than_letter_case(manager):
    make_draft("first", tags=["Über"])
    make_draft("second", tags=["über", "new", "NEW"])
    ExclusionGroup.objects.create(key="cart", name="Cart")

    tag = Form(manager, reverse("admin:experiments_tag_add")).refused(name="ÜBER")
    group = Form(manager, reverse("admin:experiments_exclusiongroup_add")).refused(name="Cart")

    assert set(Tag.objects.values_list("name", flat=True)) == {"Über", "new"}
    assert "Another tag has the name “Über”" in tag.text
    assert "Another exclusion group has the name “Cart”" in group.text


def test_a_retired_arm_is_marked_and_stays_out_of_a_copy(manager):
    testers = [{"unit": "qa", "arm": "red"}]
    experiment = make_running(arms=("control", "red", "green"), testers=testers)
    lifecycle.retire(experiment.pk, "red", "", ACTOR, LAUNCH)

    copy = Form(manager, reverse("admin:experiment_duplicate", args=[experiment.pk]))
    copy.save()

    assert settings_of(manager, experiment).text.count("Retired Its units get the control") == 1
    assert "The original retired red" in copy.text
    arms = Experiment.objects.get(key="checkout-copy").arms
    assert [arm.key for arm in arms.all()] == ["control", "green"]
