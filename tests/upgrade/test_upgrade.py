"""What a release stored opens whole today: in place, from its backup, and from its bundles.

`story.py` had the release store the data in `data/`, and `questions.py` is asked of the release
and of today's code alike. Today's answer may say more than the release's, but nothing different.

- To check something more, add a function to `questions.QUESTIONS`, and record the release's
  answer with `python -m tests.upgrade.record 0.1.0`. Never edit an answer.
- To store something more, add it to the story, delete `data/0.1.0`, and record again.
- At a release, add its commit to `record.RELEASES`, and record it.
"""

import math

import pytest

from tests.servers import ROOT
from tests.upgrade import stored
from tests.upgrade.questions import QUESTIONS
from tests.upgrade.record import RELEASES

FOLDERS = [
    pytest.param(
        stored.DATA / release / database,
        id=f"{release}-{database}",
        marks=[pytest.mark.postgres] if database == "postgresql" else [],
    )
    for release in RELEASES
    for database in stored.DATABASES
]
each_question = pytest.mark.parametrize("question", [one.__name__ for one in QUESTIONS])


def differences(then, now, path="answer"):
    """A line for each thing that the release said and today's code does not."""
    if isinstance(then, dict) and isinstance(now, dict):
        for name, value in then.items():
            if name in now:
                yield from differences(value, now[name], f"{path}.{name}")
            else:
                yield f"{path}.{name} is gone"
    elif isinstance(then, list) and isinstance(now, list):
        if len(then) != len(now):
            yield f"{path} had {len(then)} items, and has {len(now)}"
        for index, pair in enumerate(zip(then, now, strict=False)):
            yield from differences(*pair, f"{path}[{index}]")
    elif not same_value(then, now):
        yield f"{path} was {then!r}, and is {now!r}"


def same_value(then, now):
    if {type(then), type(now)} <= {int, float}:  # a sum depends a little on its order
        return then == now if type(then) is int else math.isclose(then, now, abs_tol=1e-9)
    return type(then) is type(now) and then == now


def check(then, now):
    found = list(differences(then, now))
    if found:
        pytest.fail("\n".join([f"Differences: {len(found)}", *found[:20]]), pytrace=False)


@pytest.fixture(scope="module", params=FOLDERS)
def folder(request):
    return request.param


@pytest.fixture(scope="module")
def released(folder):
    return stored.read_answers(folder)


@pytest.fixture(scope="module")
def upgraded(folder):
    return stored.open_in_place(ROOT, folder)


@each_question
def test_an_upgraded_installation_answers_as_the_release_did(released, upgraded, question):
    check(released["installation"][question], upgraded[question])


def test_a_backup_restores_to_the_same(released, folder):
    check(released["installation"], stored.open_backup(ROOT, folder))


def test_bundles_import_to_the_same(released, folder):
    check(released["bundles"], stored.open_bundles(ROOT, folder))


def test_an_answer_may_gain_fields_but_not_lose_or_change_any():
    then = {"arms": [{"units": 3, "total": 0.3, "retired": False}], "days": 1}
    more = {"arms": [{"units": 3, "total": 0.1 + 0.2, "retired": False, "new": 1}], "days": 1}
    assert list(differences(then, more)) == []
    assert list(differences(then, {"arms": [{"units": 4, "total": 0.31, "retired": 0}, {}]})) == [
        "answer.arms had 1 items, and has 2",
        "answer.arms[0].units was 3, and is 4",
        "answer.arms[0].total was 0.3, and is 0.31",
        "answer.arms[0].retired was False, and is 0",
        "answer.days is gone",
    ]
