"""The table of an experiment's fields, from which the API, the form and every edit work.

A new setting is a column of `Experiment`, a row of `FIELDS` and a question on the page.
If `Plan` has a field of the same name, the methods are given it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

from experiments.edits import differs
from experiments.limits import MAX_COMBINATIONS
from experiments.shapes import Input, Key, Name, Positive, Share
from experiments.stats import ALL_METHODS
from experiments.stats.aggregates.parts import Option

from .factors import why_factors_spoiled


@dataclass(frozen=True)
class Lock:
    """When a field stops changing. Every field of a draft is open."""

    fixed_once_started: str | None = None  # the reason
    why_spoiled: Callable[[Any, Any], str | None] | None = None  # given the old and new values
    open_once_concluded: bool = False


@dataclass(frozen=True)
class Field:
    api_type: Any
    lock: Lock
    required: bool = False
    most: int | None = None  # items in a list
    fold: Literal["metrics", "entry", "timing"] | None = None  # of the form, to be marked "Set"
    percent: bool = False  # stored as a share, but typed on the form in percent


class ArmDefinition(Input):
    key: Annotated[str, Meta(min_length=1, max_length=100)]
    name: str = ""
    payload: Any = None
    share: Positive = 1.0


class GuardrailDefinition(Input):
    metric: Key
    tolerance: Positive


class TesterDefinition(Input):
    unit: str | int
    arm: str

    def __post_init__(self) -> None:
        self.unit = str(self.unit)


Arms = Annotated[list[ArmDefinition], Meta(min_length=2, max_length=MAX_COMBINATIONS)]
Factors = Annotated[
    dict[str, list[Option]] | None,
    Meta(description="In place of arms: each part's options, the control's first."),
]


def _why_arms_spoiled(old: Sequence[Any], new: Sequence[Any]) -> str | None:
    if [arm["key"] for arm in new[: len(old)]] != [arm["key"] for arm in old]:
        return "Arms keep their keys and order. Add new ones at the end, or retire one."
    for was, arm in zip(old, new, strict=False):
        if differs(arm["payload"], was["payload"]):
            return f"Results for {was['key']} would mix two payloads. Add a new arm instead."
        if arm["share"] != was["share"]:
            return "The sample size was planned for these shares."
    return None


def _why_last_day_spoiled(old: float, new: float) -> str | None:
    if new < old:
        return "The last day can only move later. To end sooner, ship an arm or roll back."
    return None


def _why_guardrails_spoiled(old: Sequence[Any], new: Sequence[Any]) -> str | None:
    if any(guardrail not in new for guardrail in old):
        return "Guardrails can be added, but not loosened or removed after seeing data."
    return None


ALWAYS_OPEN = Lock(open_once_concluded=True)
OPEN_UNTIL_CONCLUDED = Lock()
FIXED_KEY = Lock("Applications ask for the experiment by this key.")
FIXED_METRIC = Lock("Picking the metric after seeing data would find a winner by chance.")
FIXED_RULE = Lock("Changing the rule after seeing data would void the verdict's error rates.")
FIXED_ATTRIBUTES = Lock("Picking attributes after seeing data would find one to matter by chance.")
FIXED_GROUP = Lock("Units would move between the group's experiments.")
FIXED_ACCOUNTS = Lock("Units that are enrolled would change arms, and the errors would be wrong.")
FIXED_POOL = Lock("Periods with different members could not be compared.")

FIELDS = {
    "key": Field(Key, FIXED_KEY, required=True),
    "name": Field(Name, ALWAYS_OPEN, required=True),
    "metric": Field(Key, FIXED_METRIC, required=True),
    "practical_difference": Field(Positive, FIXED_RULE, required=True),
    "arms": Field(Arms, Lock(why_spoiled=_why_arms_spoiled)),
    "factors": Field(Factors, Lock(why_spoiled=why_factors_spoiled)),
    "method": Field(Literal[tuple(ALL_METHODS)], FIXED_RULE),
    "parameters": Field(dict[str, float | None], FIXED_RULE),
    "personalise_by": Field(list[str], FIXED_ATTRIBUTES),
    "hypothesis": Field(str, ALWAYS_OPEN),
    "description": Field(str, ALWAYS_OPEN),
    "learnings": Field(str, ALWAYS_OPEN),
    "owner": Field(str | None, ALWAYS_OPEN),
    "tags": Field(list[str], ALWAYS_OPEN, most=20),
    "alpha": Field(Positive, FIXED_RULE, fold="timing", percent=True),
    "min_days": Field(float, FIXED_RULE, fold="timing"),
    "max_days": Field(Positive, Lock(why_spoiled=_why_last_day_spoiled), fold="timing"),
    "control_share": Field(Share, OPEN_UNTIL_CONCLUDED, fold="timing", percent=True),
    "required_units": Field(int | None, FIXED_RULE),
    "cadence": Field(Literal["nightly", "hourly", "minutely"], OPEN_UNTIL_CONCLUDED, fold="timing"),
    "ask_first": Field(bool, OPEN_UNTIL_CONCLUDED, fold="timing"),
    "guardrails": Field(
        list[GuardrailDefinition],
        Lock(why_spoiled=_why_guardrails_spoiled),
        most=20,
        fold="metrics",
    ),
    "secondary_metrics": Field(list[Key], OPEN_UNTIL_CONCLUDED, most=30, fold="metrics"),
    "segment_by": Field(list[str], OPEN_UNTIL_CONCLUDED, fold="metrics"),
    "baseline": Field(float | None, OPEN_UNTIL_CONCLUDED),
    "spread": Field(Positive | None, OPEN_UNTIL_CONCLUDED),
    "daily_units": Field(int | None, OPEN_UNTIL_CONCLUDED),
    "expected_accounts": Field(int | None, OPEN_UNTIL_CONCLUDED),
    "largest_account": Field(Share | None, OPEN_UNTIL_CONCLUDED),
    "likeness": Field(Share | None, OPEN_UNTIL_CONCLUDED),
    "randomise_by": Field(str, FIXED_ACCOUNTS, fold="entry"),
    "traffic": Field(Share, OPEN_UNTIL_CONCLUDED, fold="entry", percent=True),
    "targeting": Field(dict[str, Any] | None, ALWAYS_OPEN, fold="entry"),
    "group": Field(Key | None, FIXED_GROUP, fold="entry"),
    "group_share": Field(Share, FIXED_GROUP, percent=True),
    "testers": Field(list[TesterDefinition], ALWAYS_OPEN, most=1000),
    "members": Field(list[str], FIXED_POOL, fold="entry"),
}
