"""Serving colleagues one arm. It runs on the writer's thread.

An account is drawn once, when its first user is enrolled, and whatever was stored first stands.
A user is served the arm of the account that the request names, and counts under their first.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from experiments.database.row_statements import over_rows
from experiments.models import Conflict

from . import assignment_store as store
from .assignment_store import AssignmentRow, Key
from .enrolling import Ask, Outcome, choose_arm

AccountKey = tuple[int, str]  # An experiment's id, and the id that applications give the account.


class NewAccount(NamedTuple):
    experiment_id: int
    key: str
    arm: int
    period: int


class Drawn(NamedTuple):
    id: int
    arm: int
    period: int


_KEY = {"experiment_id": "bigint", "key": 'text COLLATE "C"'}
_READ = over_rows(
    """
    SELECT (
        SELECT a.id || ' ' || a.arm || ' ' || a.period FROM experiments_account a
        WHERE a.experiment_id = r.experiment_id AND a.key = r.key
    ) FROM {rows} r""",
    **_KEY,
)
_INSERT = over_rows(
    """
    INSERT INTO experiments_account (experiment_id, key, arm, period)
    SELECT experiment_id, key, arm, period FROM {rows} r WHERE true ON CONFLICT DO NOTHING""",
    **_KEY,
    arm="smallint",
    period="integer",
)


def look_up_accounts(keys: Iterable[AccountKey]) -> dict[AccountKey, Drawn]:
    distinct = list(set(keys))
    found = zip(distinct, _READ.run(distinct)[1] if distinct else [], strict=True)
    return {key: Drawn(*map(int, text.split())) for key, text in found if text}


def store_accounts(accounts: Sequence[NewAccount]) -> dict[AccountKey, Drawn]:
    """Each as it then stands. Of two with one key, the earlier is offered."""
    firsts = {account[:2]: account for account in reversed(accounts)}
    if firsts:
        # Two overlapping batches in different orders would deadlock on PostgreSQL.
        _INSERT.run(sorted(firsts.values()))
    return look_up_accounts(firsts)


def accounts_for(rows: Sequence[AssignmentRow], keys: Sequence[str]) -> list[Drawn]:
    """For rows whose arms were chosen elsewhere. A new account takes its earliest row's arm."""
    offered = [
        NewAccount(row.experiment_id, key, row.arm, row.period)
        for row, key in sorted(zip(rows, keys, strict=True), key=lambda pair: pair[0].exposed_us)
    ]
    drawn = look_up_accounts(account[:2] for account in offered)
    drawn |= store_accounts([account for account in offered if account[:2] not in drawn])
    return [drawn[row.experiment_id, key] for row, key in zip(rows, keys, strict=True)]


def in_account(row: AssignmentRow, account: Drawn) -> AssignmentRow:
    return msgspec.structs.replace(
        row, account_id=account.id, arm=account.arm, period=account.period
    )


def note_conflicts(units: Iterable[tuple[int, str]]) -> None:
    """By experiment id, the units that have been given a second arm."""
    rows = [Conflict(experiment_id=experiment, unit=unit) for experiment, unit in sorted(units)]
    Conflict.objects.bulk_create(rows, ignore_conflicts=True)


def settle_accounts(asks: list[Ask]) -> list[Outcome]:
    keys = [(ask.served.id, ask.served.account_of(ask.attributes) or "") for ask in asks]
    drawn = look_up_accounts(keys)
    outcomes: dict[int, Outcome] = {}
    new = []
    for place, (ask, key) in enumerate(zip(asks, keys, strict=True)):
        if key not in drawn:
            arm, reason = outcomes[place] = choose_arm(ask, key[1])
            if reason == "assigned":
                new.append(NewAccount(*key, arm.index, ask.period))
    drawn |= store_accounts(new)
    colleagues = {
        place: (asks[place], drawn[key]) for place, key in enumerate(keys) if key in drawn
    }
    outcomes.update(zip(colleagues, _enrol_colleagues(list(colleagues.values())), strict=True))
    return [outcomes[place] for place in range(len(asks))]


def _enrol_colleagues(colleagues: list[tuple[Ask, Drawn]]) -> list[Outcome]:
    outcomes: list[Outcome] = []
    rows: dict[Key, AssignmentRow] = {}
    moved = set()
    found = store.look_up([ask.key for ask, _ in colleagues])
    for (ask, account), known in zip(colleagues, found, strict=True):
        experiment_id, unit, _ = ask.key
        person = experiment_id, known if isinstance(known, str) else unit, 0
        if person in rows:  # by another request of this group, perhaps under another id
            known = store.pack(rows[person].arm, rows[person].period)
        if isinstance(known, int):
            if ask.enrol and store.unpack(known).arm != account.arm:
                moved.add((experiment_id, unit))
            outcomes.append(store.pack(account.arm, account.period))
            continue
        ask.period = account.period
        choice = ask.served.colleague(ask.served.arm_at(account.arm), ask.attributes, ask.enrol)
        if choice[1] == "assigned":
            row = AssignmentRow(experiment_id, unit, 0, 0, 0, ask.now_us, ask.attributes)
            rows[person] = in_account(row, account)
        outcomes.append(choice)
    store.insert_whole(list(rows.values()))
    note_conflicts(moved)
    return outcomes
