import pytest

from experiments.admin.design.questions import Questions
from experiments.design.definitions import blank_definition, describe_experiment
from experiments.design.fields import FIELDS
from experiments.models import Experiment
from tests.factories import make_draft

pytestmark = pytest.mark.django_db
OWN_TABLES = {"arms", "factors", "guardrails", "testers"}


def test_every_editable_column_has_a_row_and_so_a_lock_rule():
    columns = [*Experiment._meta.fields, *Experiment._meta.many_to_many]
    editable = {column.name for column in columns if column.editable and not column.primary_key}

    assert editable == FIELDS.keys() - OWN_TABLES


def test_a_definition_holds_every_field():
    assert describe_experiment(make_draft()).keys() == blank_definition().keys() == FIELDS.keys()


def test_the_form_asks_for_every_field():
    asked_another_way = OWN_TABLES | {"practical_difference", "parameters", "spread"}
    asked_another_way |= {"expected_accounts", "largest_account", "likeness"}  # by the planner

    assert FIELDS.keys() - Questions.base_fields.keys() == asked_another_way
