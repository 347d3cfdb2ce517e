"""What results say of accounts, where those are what was drawn."""

from dataclasses import replace

import numpy as np

from experiments.metrics.account_measurements import AccountMeasurement
from experiments.stats.accounts.outcomes import FEWEST_ACCOUNTS, AccountOutcomes
from experiments.stats.aggregates.moments import CONTEXT, COUNT, DAY
from experiments.stats.results import AccountSummary, Results
from experiments.stats.summary.sentences import name_of
from experiments.stats.summary.summaries import Enrolment


def enrolment(primary: AccountMeasurement, days: float) -> Enrolment:
    """Only new accounts add much, so the pace is that of those who came in the latter half."""
    users = primary.by_day
    ids, account = np.unique(users.keys[CONTEXT], return_inverse=True)
    first_day = np.full(len(ids), users.keys[DAY].max(initial=0))
    np.minimum.at(first_day, account, users.keys[DAY])
    is_late = first_day - first_day.min(initial=first_day.max(initial=0)) >= days // 2
    share = users.sums[COUNT, is_late[account]].sum() / max(primary.units, 1)
    effective = primary.early.cells.count.sum()
    return Enrolment(primary.counts, float(share * effective) / max(days - days // 2, 1e-9))


def with_accounts(
    results: Results, primary: AccountMeasurement, attribute: str, *, is_held: bool
) -> Results:
    closed = primary.closed
    assert isinstance(closed, AccountOutcomes)
    summary = AccountSummary(
        attribute=attribute,
        accounts=int(primary.accounts.sum()),
        largest_share=primary.largest_share,
        likeness=closed.likeness,
        effective_units=round(closed.cells.count.sum()),
    )
    results = replace(results, accounts=summary)
    live = [pair for pair in zip(closed.accounts, results.arms, strict=True) if not pair[1].retired]
    fewest, arm = min(live, key=lambda pair: pair[0])
    is_collecting = results.verdict.kind == "collecting" and not is_held
    if not (is_collecting and summary.accounts and fewest < FEWEST_ACCOUNTS):
        return results
    text = (
        f"Collecting: each arm needs {FEWEST_ACCOUNTS} measured accounts that were drawn beside "
        f"another arm's, and {name_of(arm)} has {fewest:.0f}."
    )
    return replace(results, verdict=replace(results.verdict, text=text), days_remaining=None)
