"""Finding each person's arm, and enrolling those who are new. It runs on the writer's thread."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec import Struct

from experiments.durations import HOUR_US
from manyarm_rules.evaluator import Choice

from . import assignment_store as store
from .assignment_store import Key, PlainRow
from .cache import Served, ServingCache
from .redraws import read_pasts

# A preview holds for this many periods or this long, whichever is more. Without a limit, weights
# could be picked from history.
PREVIEW_PERIODS, PREVIEW_US = 48, 48 * HOUR_US

Outcome = int | Choice  # A stored assignment, to `unpack`, or what a newcomer is served.


class Ask(Struct, gc=False):
    """`previewed` is a preview's period, and `period` the one whose weights chose the arm.

    Where arms are held for a time, `key` and `now_us` become those of the draw that answers it.
    """

    served: Served
    key: Key
    attributes: dict[str, Any] | None
    enrol: bool
    previewed: int | None
    now_us: int
    known: ServingCache
    period: int = 0


# Units that are all new and unlinked need one statement, an insert. Any other needs a read, and
# an insert before it is wasted. The last group is the best guess at the next.
_expect_strangers = True


def settle(asks: list[Ask]) -> list[Outcome]:
    global _expect_strangers
    if _expect_strangers and (outcomes := _enrol_strangers(asks)):
        return outcomes
    found = store.look_up([ask.key for ask in asks])
    _expect_strangers = found.count(None) == len(asks) and all(ask.enrol for ask in asks)
    return _enrol_newcomers(asks, found)


def settle_draws(asks: list[Ask]) -> list[Outcome]:
    """For always-on experiments, where a person whose draw has ended is a newcomer again."""
    found: list[store.Found] = []
    for ask, past in zip(asks, read_pasts([ask.key[:2] for ask in asks]), strict=True):
        if held := past.holding(ask.served, ask.now_us):
            ask.key, ask.now_us = (*ask.key[:2], held.round), held.exposed_us
            found.append(store.pack(held.arm, held.period))
        else:
            ask.key = *ask.key[:2], past.next_round
            found.append(past.person)
    return _enrol_newcomers(asks, found)


def _enrol_newcomers(asks: list[Ask], found: list[store.Found]) -> list[Outcome]:
    excluded = _excluded(asks, found)
    outcomes: list[Outcome] = []
    rows: dict[Key, PlainRow] = {}
    for ask, known in zip(asks, found, strict=True):
        if isinstance(known, int):
            outcomes.append(known)
            continue
        experiment_id, unit, round = ask.key
        person = known or unit
        key = experiment_id, person, round
        if key in rows:  # by another request of this group, perhaps under another id
            outcomes.append(store.pack(rows[key].arm, rows[key].period))
            continue
        choice = choose_arm(ask, person)
        if excluded and ask.key in excluded and choice[1] in ("assigned", "preview"):
            choice = ask.served.arms[0], "other_experiment"
        if choice[1] == "assigned":
            rows[key] = _row(ask, choice)
        outcomes.append(choice)
    if store.insert(list(rows.values())):
        return outcomes
    # A statement of its own: the insert could not see a row that was committed while it waited.
    again = zip(store.look_up([ask.key for ask in asks]), outcomes, strict=True)
    return [known if isinstance(known, int) else outcome for known, outcome in again]


def entered_any(questions: Sequence[tuple[str, list[int]]]) -> list[bool]:
    """For each unit and some experiments' ids, whether its person is enrolled in any of those."""
    keys = [(rival, unit, 0) for unit, rivals in questions for rival in rivals]
    found = dict(zip(keys, store.look_up(keys), strict=True))
    return [
        any(isinstance(found[rival, unit, 0], int) for rival in rivals)
        for unit, rivals in questions
    ]


def _enrol_strangers(asks: list[Ask]) -> list[Outcome] | None:
    """None unless all were enrolled. Any rows that did go in are then found by reading."""
    outcomes: list[Outcome] = []
    rows = []
    for ask in asks:
        choice = choose_arm(ask, ask.key[1])
        if choice[1] != "assigned":
            return None
        outcomes.append(choice)
        rows.append(_row(ask, choice))
    return outcomes if store.insert_unlinked(rows) else None


def _excluded(asks: list[Ask], found: list[store.Found]) -> set[Key]:
    """The draw alone cannot keep out a person who entered a rival before their ids were linked."""
    rivals = {
        ask.key: others
        for ask, person in zip(asks, found, strict=True)
        if isinstance(person, str) and (others := ask.known.rivals.get(ask.served.id))
    }
    if not rivals:
        return set()
    entered = entered_any([(unit, others) for (_, unit, _), others in rivals.items()])
    return {key for key, is_inside in zip(rivals, entered, strict=True) if is_inside}


def choose_arm(ask: Ask, person: str) -> Choice:
    served, previewed = ask.served, ask.previewed
    ask.period = period = served.period
    pick = served.pick_in_pool
    unit = ask.key[1] if pick else person  # A pool's members are named one by one.
    round = 0 if pick else ask.key[2]
    if not previewed or previewed == period:
        return served.newcomer(unit, ask.attributes, ask.enrol, pick, round)
    if not pick and 1 <= previewed < period and _is_recent(ask, previewed):
        ask.period = previewed
        pick = partial(served.pick_in_period, previewed, ask.attributes)
        return served.newcomer(unit, ask.attributes, ask.enrol, pick, round)
    # Today's weights could enrol the unit in another arm than the one that it has been shown.
    choice = served.newcomer(unit, ask.attributes, ask.enrol, pick)
    return (served.arms[0], "stale_preview") if choice[1] == "assigned" else choice


def _is_recent(ask: Ask, period: int) -> bool:
    served = ask.served
    is_among_last = period >= served.period - PREVIEW_PERIODS
    return is_among_last or ask.now_us - served.period_ended_us(period) <= PREVIEW_US


def _row(ask: Ask, choice: Choice) -> PlainRow:
    experiment_id, unit, round = ask.key
    arm = ask.served.indices[choice[0].index]
    return PlainRow(experiment_id, unit, round, arm, ask.period, ask.now_us, ask.attributes)
