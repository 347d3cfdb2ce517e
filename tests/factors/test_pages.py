import io
import json

import pytest
from django.core.management import CommandError, call_command

from experiments.design.definitions import describe_experiment
from experiments.models import Experiment
from experiments.reports import rendering
from experiments.reports.digests import current_digest
from tests.admin.people import url
from tests.design.filling import MARKUP, Form, text_of
from tests.factories import make_metric
from tests.metrics.rows import at, enrol, named, update
from tests.reports.helpers import csv_rows
from tests.transfer.importing import exported
from tests.transfer.test_bundled_verdicts import move  # noqa: F401

from .offers import FACTORS, keys, make_offer, measured

NEW = {"name": "Offer", "metric": "purchase", "baseline": "5", "design": "factors"}
RANGE = {"name": "discount", "kind": "range", "low": "0", "high": "30", "step": "10"}


def new_form(manager):
    make_metric()
    return Form(manager, url("experiments_experiment_add"))


def row(index, values):
    return {f"factors-{index}-{name}": value for name, value in values.items()}


@pytest.mark.parametrize(
    ("typed", "options"),
    [
        ({"options": " Buy, now \r\n\r\n404\r\n[New]"}, ["Buy, now", "404", "[New]"]),
        ({"options": "red, green"}, ["red", "green"]),
        ({"options": "9.90\n5\n12"}, [9.9, 5, 12]),
        ({"options": "false\ntrue"}, [False, True]),
        (RANGE, [0, 10, 20, 30]),
        (RANGE | {"today": "15", "high": "25"}, [15, 0, 10, 20, 25]),
        (RANGE | {"high": "0.3", "step": "0.1", "today": "0.1"}, [0.1, 0.0, 0.2, 0.3]),
    ],
)
def test_options_are_read_as_typed_and_come_back_unchanged(manager, typed, options):
    new_form(manager).save(NEW | row(0, {"name": "discount"} | typed))

    draft = Experiment.objects.get()
    assert json.dumps(draft.factors) == json.dumps({"discount": options})
    again = Form(manager, url("experiment_edit", draft.pk))
    assert again.values["factors-0-kind"] == [typed.get("kind", "list")]
    again.save()
    assert Experiment.objects.get().version == 0


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ({}, "Give at least one factor"),
        (row(0, {"options": "a\nb"}), "Name this factor"),
        (row(0, {"name": "size", "options": "a\na"}), "listed twice"),
        (row(0, RANGE | {"step": "1e-9"}), "Take larger steps"),
        (row(0, RANGE | {"high": "-1"}), "higher than From"),
        (row(0, RANGE | {"step": ""}), "Enter a number"),
        (row(0, RANGE) | row(1, RANGE), "Two factors are named"),
        (row(0, RANGE) | row(1, RANGE | {"name": "b", "step": "0.5"}), "4 × 61 options make"),
        (row(0, RANGE) | {"combination_testers": "qa"}, "as an id, =, and an arm's key"),
        (row(0, RANGE) | {"combination_testers": "qa = 7"}, "There is no arm '7'"),
    ],
)
def test_the_form_says_what_to_change(manager, rows, complaint):
    assert complaint in new_form(manager).refused(NEW | rows).text


def test_a_draft_can_go_back_to_listed_arms_and_a_copy_can_change_its_factors(manager):
    draft = make_offer(start=False)

    Form(manager, url("experiment_duplicate", draft.pk)).save({"factors-1-high": "10"})
    Form(manager, url("experiment_edit", draft.pk)).save(design="arms")

    assert len(keys(Experiment.objects.get(key="offer-copy"))) == 4
    assert keys(draft) == ["control", "variant"]


def test_a_running_experiment_takes_an_option_and_a_tester_and_retires_an_option(manager):
    experiment = make_offer()

    Form(manager, url("experiment_edit", experiment.pk)).save(
        {"factors-0-options": "Buy now\nTry it\nGo on", "combination_testers": "q=a = go-on_10"}
    )
    form = Form(manager, url("experiment_action", experiment.pk, "retire"))
    choice = next(
        value
        for value, label in form.response.context["form"].fields["arm"].choices
        if label == "Every combination with headline “Try it”"
    )
    form.save(arm=choice)

    assert keys(experiment, retired_at__isnull=False) == ["try-it_0", "try-it_10", "try-it_20"]
    assert describe_experiment(experiment)["testers"] == [{"unit": "q=a", "arm": "go-on_10"}]


def test_the_api_the_page_a_report_and_an_export_tell_the_same_story(api, manager):
    experiment = measured()

    results = api.get("/api/v1/experiments/offer/results").json()

    headline, discount = results["factors"]
    assert headline["options"][1]["lift"] == pytest.approx(0.2, abs=0.03)
    assert headline["options"][1]["units"] == 600
    assert discount["best_range"] == [10, 10]
    assert results["best_combination"]["options"] == {"headline": "Try it", "discount": 10}
    page = text_of(manager.get(url("experiment_results", experiment.pk)))
    for text in (page, rendering.as_text(current_digest(None, at(27)))):
        assert all(one in text for one in (headline["text"], discount["text"]))
        assert "headline: Try it; discount: 10" in text
    rows = csv_rows(exported(experiment, "results").decode("utf-8-sig"))
    (option,) = (one for one in rows if (one["role"], one["arm"]) == ("option", "Try it"))
    assert (option["segment"], float(option["lift"])) == (
        "headline",
        headline["options"][1]["lift"],
    )


def test_a_bundle_brings_the_factors_and_their_results(db, move):  # noqa: F811
    experiment = measured()
    before = experiment.snapshot.results.best_combination.options

    move(experiment)

    moved = Experiment.objects.get()
    assert list(moved.factors.items()) == list(FACTORS.items())
    assert update(moved, 27).results.best_combination.options == before


def test_a_personalised_experiment_shows_its_factors_too(db):
    results = measured(personalise_by=["device"]).snapshot.results

    assert results.personalisation
    assert results.best_combination.arm == "try-it_10"


def test_an_option_that_loses_a_few_units_from_each_of_its_arms_is_named(db):
    experiment = make_offer({"size": list(range(30)), "image": ["Plain", "Heavy"]})
    for arm in range(60):
        enrol(experiment, named(arm, 33 if arm % 2 else 40), arm)

    problems = {one.check: one.text for one in update(experiment, 2).results.health}

    assert problems["sample_ratio"].startswith("The image “Heavy” has 990 units")


def test_markup_in_a_factor_stays_text(manager):
    experiment = measured(factors={MARKUP[:45]: ["A", MARKUP], "n": [1, 2, 3]})

    for name in ("results", "edit", "launch", "duplicate"):
        page = manager.get(url(f"experiment_{name}", experiment.pk))
        assert "<img src=x" not in page.text
        assert "<img src=x" in text_of(page)


def test_the_planner_counts_traffic_by_option(manager):
    draft = make_offer(start=False, baseline=0.2, daily_units=100)

    page = text_of(manager.get(url("experiment_plan", draft.pk)))

    assert "enough traffic to compare the options" in page
    assert "between a factor's options in 31 days" in page
    assert "too small" not in page


def test_the_simulator_plays_combinations():
    printed = io.StringIO()

    options = ["--method=earn", "--runs=2", "--days=8"]
    call_command("simulate", "--factors=2,0:20:10", *options, stdout=printed, verbosity=0)

    assert printed.getvalue().startswith("6 combinations (0.05, 0.06, 0.05, 0.06, 0.07, 0.06)")
    for wrong in ("1,2", "0:1:0", "0:1e9:1", "a"):
        with pytest.raises(CommandError, match="--factors"):
            call_command("simulate", f"--factors={wrong}")
