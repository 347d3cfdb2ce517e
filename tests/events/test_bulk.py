"""The bulk path stores what the usual one would."""

from experiments.events import bulk
from experiments.events.store import FIELDS, Row
from experiments.models import Event, Observation

AWKWARD = ["\\.", "a\rb", 'say "hi", twice\n', "\\N", " ", "é😀"]


def stored():
    return [Row(*row) for row in Observation.objects.order_by("pk").values_list(*FIELDS)]


def test_any_text_and_number_is_stored_as_it_is(db):
    rows = [Row(text, text, text, 0.1 + 0.2, 1, {text: [text, None]}) for text in AWKWARD]
    rows.append(Row(None, "ann", "purchase", None, 2, None, precision_us=1_000))
    assert bulk.insert_new(bulk.as_frame(rows), None)
    assert stored() == rows
    assert Event.objects.count() == len(rows)


def test_one_taken_key_stores_none(db):
    first, second = (Row(key, "ann", "purchase", 1.0, 1, None) for key in "ba")
    assert bulk.insert_new(bulk.as_frame([first]), None)
    assert not bulk.insert_new(bulk.as_frame([second, first]), None)
    assert stored() == [first]
