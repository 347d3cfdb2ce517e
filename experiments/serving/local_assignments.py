"""Assignments that an SDK made in its own process, and reports afterwards."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct

from experiments.database import writer
from experiments.models import Arm, Period
from experiments.models.fields import to_microseconds

from . import assignment_store, cache
from .accounts import accounts_for, in_account, note_conflicts
from .assignment_store import AssignmentRow
from .cache import Served, ServingCache
from .enrolling import entered_any
from .inputs import Rejection, clean_details, clean_unit, read_each
from .redraws import number_reported

IN_ANOTHER = "Through a linked id, this unit is in another experiment of its exclusion group."


class ExposureItem(Struct):
    experiment: str
    unit: str | int
    arm: str
    period: Annotated[int, Meta(description="The period whose weights chose the arm.")]
    exposed_us: Annotated[
        int | None, Meta(description="Microseconds since 1970 by this server's clock; or now.")
    ] = None
    attributes: dict[str, Any] | None = None
    round: Annotated[int, Meta(ge=0, le=2**30, description="Always on: its earlier draws.")] = 0


class ExposureReceipt(Struct):
    accepted: Annotated[int, Meta(description="Stored now or before, in the same arm.")]
    conflicts: Annotated[int, Meta(description="Already enrolled in another arm, which stands.")]
    rejected: list[Rejection]


class _Offer(NamedTuple):
    """The arms that had weight in one period, by key, and when the period began."""

    served: Served
    arms: dict[str, int]
    started_us: int
    personalise_by: list[str]


def record_exposures(items: Sequence[Any], now_us: int) -> ExposureReceipt:
    """Store the good items, and reject each bad one alone."""
    known = cache.current()
    offers: dict[tuple[int, int], _Offer] = {}
    rows, rejected = read_each(
        items, lambda item: _to_row(msgspec.convert(item, ExposureItem), known, offers, now_us)
    )
    if excluded := _excluded(rows, known):
        places = sorted(set(range(len(items))) - {rejection.index for rejection in rejected})
        rejected += [Rejection(places[number], IN_ANOTHER) for number in excluded]
        rejected.sort(key=lambda rejection: rejection.index)
        rows = [row for number, row in enumerate(rows) if number not in excluded]
    served = {offer.served.id: offer.served for offer in offers.values()}
    always_on = {pk: one for pk, one in served.items() if one.hold_us}
    if draws := [row for row in rows if row.experiment_id in always_on]:
        writer.call(lambda: number_reported(draws, always_on))
    placed = rows
    if any(one.randomise_by for one in served.values()):
        placed = writer.call(lambda: _in_accounts(rows, served))
    found = writer.submit(assignment_store.store_assignments, placed) if rows else []
    moved = sorted(
        (row.experiment_id, row.unit)
        for row, stored in zip(rows, found, strict=True)
        if stored and stored.arm != row.arm
    )
    if moved:
        writer.call(lambda: note_conflicts(moved))
    return ExposureReceipt(len(rows) - len(moved), len(moved), rejected)


def _in_accounts(rows: list[AssignmentRow], served: dict[int, Served]) -> list[AssignmentRow]:
    """A colleague counts in the account's arm and period, whichever the SDK reported."""
    keys = {
        place: served[row.experiment_id].account_of(row.attributes) or ""
        for place, row in enumerate(rows)
        if served[row.experiment_id].randomise_by
    }
    found = accounts_for([rows[place] for place in keys], list(keys.values()))
    drawn = dict(zip(keys, found, strict=True))
    return [in_account(row, drawn[n]) if n in drawn else row for n, row in enumerate(rows)]


def _excluded(rows: list[AssignmentRow], known: ServingCache) -> set[int]:
    """The places of rows that would put a person into a second experiment of a group.

    An SDK hashes an id by itself where it has not heard of that id's link.
    """
    grouped = {n: row for n, row in enumerate(rows) if known.rivals.get(row.experiment_id)}
    if not grouped:
        return set()
    keys = [assignment_store.key_of(row) for row in grouped.values()]
    found = writer.call(lambda: assignment_store.look_up(keys))
    persons = {n: one for n, one in zip(grouped, found, strict=True) if isinstance(one, str)}
    rivals = {n: known.rivals[rows[n].experiment_id] for n in persons}
    entered = writer.call(lambda: entered_any([(persons[n], rivals[n]) for n in persons]))
    excluded = {n for n, is_inside in zip(persons, entered, strict=True) if is_inside}
    entering: set[tuple[str, int]] = set()
    for n in sorted(persons.keys() - excluded, key=lambda n: (rows[n].exposed_us, n)):
        if any((persons[n], rival) in entering for rival in rivals[n]):
            excluded.add(n)
        else:
            entering.add((persons[n], rows[n].experiment_id))
    return excluded


def _to_row(
    item: ExposureItem, known: ServingCache, offers: dict[tuple[int, int], _Offer], now_us: int
) -> AssignmentRow:
    served = known.experiment(item.experiment)
    if served is None:
        raise ValueError(f"No experiment has the key {item.experiment[:100]!r}.")
    if served.pick_in_pool:
        raise ValueError(f"{served.key} is a pool, whose members only the server assigns.")
    if (served.id, item.period) not in offers:
        offers[served.id, item.period] = _offer(served, item.period)
    _, arms, started_us, personalise_by = offers[served.id, item.period]
    if item.arm not in arms:
        raise ValueError(f"Period {item.period} of {served.key} offers no arm {item.arm[:100]!r}.")
    attributes = _storable(item.attributes or {}, personalise_by)
    if (name := served.randomise_by) and not served.account_of(attributes):
        if not (account := served.account_of(item.attributes)):
            raise ValueError(f"{served.key} is randomised by {name!r}, which the attributes lack.")
        attributes = (attributes or {}) | {name: account}
    exposed_us = now_us if item.exposed_us is None else max(item.exposed_us, started_us)
    unit = clean_unit(item.unit, "unit")
    round = item.round if served.hold_us else 0
    return AssignmentRow(
        served.id, unit, round, arms[item.arm], item.period, min(exposed_us, now_us), attributes
    )


def _storable(attributes: dict[str, Any], personalise_by: list[str]) -> dict[str, Any] | None:
    """The unit has seen its arm, so it is enrolled even with attributes that cannot be stored.

    It keeps those that chose the arm, or it would count among units that had other weights.
    """
    with suppress(ValueError):
        return clean_details(attributes, "attributes")
    kept: dict[str, Any] = {}
    for name in attributes.keys() & personalise_by:
        with suppress(ValueError):
            kept |= clean_details({name: attributes[name]}, "attributes") or {}
    return kept or None


def _offer(served: Served, number: int) -> _Offer:
    # The SDK may have polled a host that saw the next period a moment before this one.
    plausible = 1 <= number <= served.period + 1
    periods = Period.objects.filter(experiment=served.id, number=number)
    period = writer.call(periods.first) if plausible else None
    if period is None:
        raise ValueError(f"{served.key} has no period {number}.")
    by_arm = zip(*period.context_weights["weights"], strict=True)
    # A new colleague joins the account's arm, whatever its weight is by now.
    indices = [index for index, weights in enumerate(by_arm) if any(weights) or served.randomise_by]
    offered = Arm.objects.filter(experiment=served.id, index__in=indices)
    arms = writer.call(lambda: dict(offered.values_list("key", "index")))
    personalise_by = [coding["name"] for coding in period.context_weights["attributes"]]
    return _Offer(served, arms, to_microseconds(period.started_at), personalise_by)
