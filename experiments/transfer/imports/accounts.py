"""The accounts of units that come from a file or a source. Their attributes name them."""

from collections.abc import Iterable

import msgspec
from django.db.models import Min, QuerySet

from experiments.models import Account, Assignment
from experiments.serving.accounts import accounts_for
from experiments.serving.assignment_store import AssignmentRow
from manyarm_rules.accounts import account_finder


def with_accounts(rows: list[AssignmentRow], randomise_by: str) -> list[AssignmentRow]:
    """A row is passed over if its account has been drawn into another arm since it was checked."""
    if not randomise_by:
        return rows
    account_of = account_finder(randomise_by)
    drawn = accounts_for(rows, [account_of(row.attributes) or "" for row in rows])
    return [
        msgspec.structs.replace(row, account_id=account.id)
        for row, account in zip(rows, drawn, strict=True)
        if account.arm == row.arm
    ]


def arms_of_accounts(units: QuerySet[Assignment]) -> dict[str, int]:
    return dict(units.exclude(account=None).values_list("account__key", "arm").distinct())


def forget_empty_accounts(experiment_id: int) -> None:
    """After units were taken back, so that their accounts may be given other arms."""
    units = Assignment.objects.filter(experiment=experiment_id).exclude(account=None)
    Account.objects.filter(experiment=experiment_id).exclude(
        pk__in=units.values("account")
    ).delete()


def date_accounts(experiment_id: int) -> Iterable[Account]:
    """Give each account the period of its earliest unit, which a file may list last."""
    accounts = Account.objects.filter(experiment=experiment_id).in_bulk()
    units = Assignment.objects.filter(experiment=experiment_id).exclude(account=None)
    earliest = dict(units.values_list("account").annotate(Min("period"))) if accounts else {}
    changed = [one for pk, one in accounts.items() if one.period != earliest.get(pk, one.period)]
    for account in changed:
        account.period = earliest[account.pk]
    Account.objects.bulk_update(changed, ["period"], batch_size=200)
    return accounts.values()
