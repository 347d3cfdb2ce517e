"""Accounts in exports, bundles and other tools' files."""

import csv
import io

import pytest
from django.utils import timezone

from experiments.models import Account, Assignment
from experiments.results.updates import update_experiment
from tests.accounts.companies import ask, companies, open_test, set_weights, work_a_day
from tests.factories import make_draft
from tests.metrics.rows import update
from tests.transfer.importing import exported, load, undo
from tests.transfer.test_bundled_verdicts import move  # noqa: F401

pytestmark = pytest.mark.django_db
HEADER = "unit,arm,time,company\n"


def load_units(lines, experiment, **options):
    return load(HEADER + lines, "assignments", experiment, keep="company", **options)


def test_a_bundle_carries_the_accounts_and_gives_the_same_intervals(move):  # noqa: F811
    experiment = open_test()
    work_a_day(experiment, companies(20), 1)
    set_weights(experiment, [0.3, 0.7], 24)
    rows = work_a_day(experiment, companies(20) + companies(20, seed=1), 25)
    before = update(experiment, 48).results

    moved = move(experiment).experiment
    after = update(moved, 48).results

    assert after.accounts.accounts == 40
    assert list(after.arms[1].lift_interval) == pytest.approx(before.arms[1].lift_interval)
    assert all(ask(f"new-{name}", name, 49).arm == arm for name, arm, _ in rows[::20])


def test_exported_outcomes_name_each_users_account():
    experiment = open_test()
    rows = work_a_day(experiment, companies(12), 1)
    update(experiment, 24)

    table = csv.DictReader(io.StringIO(exported(experiment, "outcomes").decode("utf-8-sig")))

    found = sorted((row["account"], row["arm"], float(row["outcome"])) for row in table)
    assert found == sorted((name, arm, value > 0) for name, arm, value in rows)


def test_an_export_of_assignments_imports_with_its_accounts():
    experiment = open_test()
    work_a_day(experiment, companies(12), 1)
    copy = make_draft("copy", randomise_by="company")

    load(exported(experiment, "assignments"), "assignments", copy)

    drawn = [
        set(Account.objects.filter(experiment=one).values_list("key", "arm"))
        for one in (copy, experiment)
    ]
    assert drawn[0] == drawn[1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("bob,green,2026-03-02 10:00,acme", "account “acme” is in two arms"),
        ("bob,green,2026-03-02 10:00,", "it names no account"),
    ],
)
def test_a_row_that_splits_or_lacks_an_account_is_refused(line, cause):
    experiment = make_draft(randomise_by="company")

    job = load_units(f"ann,control,2026-03-02 10:00,acme\n{line}\n", experiment)

    assert (job.state, Assignment.objects.count()) == ("failed", 0)
    assert cause in job.faults[0]["cause"]


def test_another_tools_even_split_is_one_cohort_though_a_large_account_tilts_its_days():
    experiment = make_draft(randomise_by="company")
    arms = "control", "green"
    lines = [
        f"{number}-{user},{arms[number % 2]},2026-03-{2 + number % 7:02} 10:00,{number}"
        for number in range(28)
        for user in range(150 if number < 2 else 3)
    ]

    job = load_units("\n".join(lines), experiment)
    results = update_experiment(experiment.pk, timezone.now()).results

    assert [arm.accounts for arm in results.arms] == [14, 14]
    assert not {"sample_ratio", "imported_split"} & {problem.check for problem in results.health}
    undo(job)
    assert not Account.objects.exists()
