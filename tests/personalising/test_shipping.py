"""Defining a personalised experiment, and reading, shipping and moving its rule."""

import csv
import io
import json

import pytest
from django.urls import reverse

from experiments.admin.design.snippets import snippets
from experiments.design import editing, lifecycle
from experiments.design.rules import describe_conditions
from experiments.events.erasure import survey
from experiments.reports.cards import card_for
from experiments.reports.digests import entry_for
from experiments.reports.sharing import create_share_link, url_of
from experiments.results.headlines import for_listing, headline_for, listed_state
from experiments.transfer.bundles import read_manifest, write_manifest
from experiments.transfer.reading.errors import FileError
from tests.factories import ACTOR, LAUNCH, make_draft, make_metric, make_running
from tests.metrics.rows import at, update
from tests.personalising.shop import ARMS, ONE_DAY, PHONES, open_shop, run, served
from tests.transfer.importing import exported, fresh, load
from tests.transfer.test_bundled_verdicts import move  # noqa: F401

pytestmark = pytest.mark.django_db
URL = "/api/v1/experiments/checkout"
RULE = "where device is “phone”, Compact; for everyone else, Classic"
OLDER = {"conditions": [{"attribute": "age", "operator": "gte", "value": 60}]}


@pytest.fixture
def decided():
    """Its verdict is a rule, which waits for a person."""
    experiment = open_shop(ask_first=True, **ONE_DAY)
    assert run(experiment, 1, count=2000).verdict.kind == "rule"
    return experiment


def headline(api, experiment):
    """The API's, which the list on the home page must agree with."""
    found = api.get(f"{URL}/results").json()["headline"]
    listed = headline_for(listed_state(for_listing(type(experiment).objects.all()).get()))
    assert (listed.label, listed.sentence) == (found["label"], found["sentence"])
    return found["label"], found["sentence"]


def action_page(experiment, action):
    return reverse("admin:experiment_action", args=[experiment.pk, action])


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"personalise_by": list("abcdef")}, "at most 5"),
        ({"personalise_by": ["a", "a"]}, "once"),
        ({"personalise_by": [""]}, "1 to 255"),
        ({"members": ["a", "b"]}, "pool"),
        ({"method": "thompson"}, "earn, prove or fixed"),
        ({"arms": [{"key": f"arm-{n}"} for n in range(21)]}, "at most 20 arms"),
    ],
)
def test_what_cannot_be_personalised_is_refused_under_its_field(api, changes, complaint):
    make_metric()
    values = {"key": "a", "name": "A", "metric": "purchase", "practical_difference": 0.01}
    values |= {"arms": ARMS, "personalise_by": ["device"]} | changes
    reply = api.post("/api/v1/experiments", values)
    assert reply.status_code == 400
    assert complaint in reply.json()["fields"]["personalise_by"][0]


def test_the_attributes_are_fixed_at_the_start_copied_and_shown_in_the_code(api):
    experiment = open_shop()
    assert api.patch(URL, {"personalise_by": ["device"]}).status_code == 409
    assert editing.copy_of(experiment)["personalise_by"] == ["device", "country"]
    assert all('"country"' in code for code in snippets(experiment, "http://x", "key").values())


def test_only_an_experiment_that_needs_it_asks_for_a_newer_sdk(api):
    def version():
        return api.get("/api/v1/config").json()["experiments"][0]["hash_version"]

    open_shop()
    assert version() == 3
    api.post(f"{URL}/stop", {"rule": [{"when": PHONES, "arm": "compact"}]})
    assert version() == 3
    api.post(f"{URL}/stop", {"arm": "bold"})
    assert version() == 1


def test_a_rule_is_shipped_edited_and_rolled_back_through_the_api(api, decided):
    assert headline(api, decided)[0] == "Personalise"
    detail = api.post(f"{URL}/stop").json()
    assert (detail["rule"], detail["chosen_arm"]) == (
        [{"when": PHONES, "arm": "compact"}],
        "classic",
    )
    assert headline(api, decided) == ("Personalised", f"A rule is now served: {RULE}.")
    context = {"context": {"targetingKey": "ann", "device": "phone"}}
    assert api.post("/ofrep/v1/evaluate/flags/checkout", context).json()["variant"] == "compact"

    api.post(f"{URL}/stop", {"rule": [{"when": OLDER, "arm": "bold"}, *detail["rule"]]})
    assert served(decided, 1, device="phone", age=60)["bold"] == 1
    assert served(decided, 1, device="phone", age=59)["compact"] == 1
    assert headline(api, decided)[0] == "Edited rule"

    assert api.post(f"{URL}/rollback").json()["rule"] == []
    assert served(decided, 1, device="phone")["classic"] == 1
    assert headline(api, decided) == (
        "Rolled back",
        "Everyone now gets Classic: someone rolled back to the control, "
        "though the verdict chose a rule.",
    )


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ({"when": {}, "arm": "compact"}, "Give this line a condition"),
        ({"when": {"conditions": []}, "arm": "compact"}, "Give this line a condition"),
        ({"when": {"conditions": [{"attribute": "a"}]}, "arm": "compact"}, "Unknown operator"),
        ({"when": PHONES, "arm": "other"}, "There is no arm 'other'"),
        ({"when": PHONES, "arm": "bold"}, "Bold was retired"),
    ],
)
def test_a_rule_that_cannot_be_served_is_refused(api, line, complaint):
    experiment = open_shop()
    lifecycle.retire(experiment.pk, "bold", "", ACTOR, LAUNCH)
    reply = api.post(f"{URL}/stop", {"rule": [line]})
    assert (reply.status_code, fresh(experiment).status) == (400, "running")
    assert complaint in reply.json()["fields"]["rule"][0]


def test_an_experiment_that_is_not_personalised_ships_no_rule(api, manager):
    experiment = make_running()
    assert api.post(f"{URL}/stop", {"rule": [{"when": PHONES, "arm": "green"}]}).status_code == 400
    assert manager.get(action_page(experiment, "ship_rule")).status_code == 302


def test_the_form_marks_a_bad_line_and_can_bring_an_earlier_rule_back(manager):
    experiment = open_shop()
    page = action_page(experiment, "ship_rule")

    def post(when):
        line = {"lines-0-when": json.dumps(when), "lines-0-arm": "compact"}
        return manager.post(page, {"lines": "lines-0", "arm": "bold"} | line)

    assert post(None).context["form"].lines.rows[0].errors.keys() == {"when"}
    assert post(PHONES).status_code == post(OLDER).status_code == 302
    manager.post(action_page(experiment, "roll_back"))
    assert fresh(experiment).rule == []
    form = manager.get(f"{page}?start=earlier").context["form"]
    assert ([row.seen["when"] for row in form.lines], form["arm"].value()) == ([OLDER], "bold")


def test_pages_reports_and_exports_all_say_who_should_get_what(decided, viewer, client):
    link = create_share_link(decided, 365, "", ACTOR, at(24 * 365))
    page = viewer.get(reverse("admin:experiment_results", args=[decided.pk]))
    for text in page.text, client.get(url_of(link)).text:
        assert "Device matters; country does not." in text
        assert "Where device is “phone”" in text
        assert "<small>plain" not in text
    card = card_for(entry_for(decided), "UTC")
    assert RULE in card.entry.headline.sentence
    assert card.findings[-2].startswith("Device matters; country does not. Against serving")
    rows = csv.DictReader(io.StringIO(exported(decided, "results").decode("utf-8-sig")))
    assert [(row["segment"], row["arm"]) for row in rows if row["role"] == "group"] == [
        ("device is “phone”", "compact"),
        ("everyone else", "classic"),
    ]


def test_looking_up_a_unit_applies_the_rule_to_the_attributes_that_it_came_with(manager):
    experiment = open_shop()
    run(experiment, 1, count=5, who=lambda rng, count: [{"device": "phone"}] * count)
    lifecycle.ship(experiment.pk, None, ACTOR, at(30), [{"when": PHONES, "arm": "bold"}])
    (answer,) = manager.get(reverse("admin:unit_lookup"), {"unit": "1-0"}).context["answers"]
    assert answer["arm"].key == "bold"
    assert answer["why"].endswith('taken here as {"device": "phone"}.')


def test_an_erasure_tells_of_a_rule_that_names_the_id():
    when = {"conditions": [{"attribute": "id", "operator": "in", "value": ["ann"]}]}
    lifecycle.ship(open_shop().pk, None, ACTOR, LAUNCH, [{"when": when, "arm": "bold"}])
    assert survey("ann").still_in_targeting == ["checkout"]


def test_each_exported_unit_has_its_own_weight_and_such_a_file_needs_its_bundle():
    experiment = open_shop()
    run(experiment, 2)
    content = exported(experiment, "assignments")
    weights = {
        (json.loads(row["attributes"])["device"], float(row["period_weight"]) > 0.5)
        for row in csv.DictReader(io.StringIO(content.decode("utf-8-sig")))
        if (row["arm"], row["period"]) == ("compact", "2")
    }
    assert weights == {("phone", True), ("desktop", False)}
    job = load(content, "assignments", make_draft("other", ARMS))
    assert (job.state, "Import its bundle" in job.message) == ("failed", True)


def test_a_bundle_carries_the_contexts_their_weights_and_the_rule(move):  # noqa: F811
    experiment = open_shop()
    before = run(experiment, 2), served(experiment, device="phone")
    moved = move(experiment).experiment
    results = update(moved, 48).results
    assert [arm.lift for arm in results.arms] == pytest.approx([arm.lift for arm in before[0].arms])
    assert not results.health
    rule = [{"when": PHONES, "arm": "compact"}]
    lifecycle.ship(moved.pk, "bold", ACTOR, at(50), rule)
    moved = move(moved).experiment
    assert (fresh(moved).rule, fresh(moved).chosen_arm.key) == (rule, "bold")


@pytest.mark.parametrize(
    "changes",
    [
        {"rows": [1]},
        {"rows": [0, 0]},
        {"weights": [[0, 0, 0]]},
        {"weights": [[0.5, 0.5]]},
        {"attributes": []},
    ],
)
def test_a_bundle_whose_contexts_could_not_be_served_is_refused(tmp_path, changes):
    manifest = json.loads(write_manifest(fresh(open_shop())))
    manifest["periods"][0]["contexts"] |= changes
    (tmp_path / "manifest").write_text(json.dumps(manifest))
    with pytest.raises(FileError, match="contexts of period 1"):
        read_manifest(tmp_path / "manifest")


def test_conditions_read_as_words():
    def condition(attribute, operator, value=None):
        return {"attribute": attribute, "operator": operator, "value": value}

    either = [condition("plan", "is_not_set"), condition("new", "equals", True)]
    conditions = [
        *(condition("age", "gte", 30), condition("age", "lt", 42.5)),
        condition("country", "in", list("abcdefgh")),
        {"match": "any", "conditions": either},
    ]
    assert describe_conditions({"conditions": conditions}) == (
        "age is at least 30 and is less than 42.5 and country is “a”, “b”, “c”, “d”, “e” or "
        "3 others and (plan has no value or new is true)"
    )
