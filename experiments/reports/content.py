"""What a report or an alert says. It is stored, and is the `data` of a webhook."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

import msgspec

from experiments.models.reports import Message
from experiments.results.harmed_segments import with_harm_named
from experiments.results.headlines import Headline, headline_for, results_state
from experiments.stats.results import Results
from experiments.wording import plural

REPORT = "report"
# The health checks whose own text quotes units' ids, and what outsiders read instead.
WITHOUT_IDS = {
    "broken_values": "Some units' values are far beyond the rest. The results page in Manyarm "
    "lists them, and asks whether they are real.",
    "shared_id": "Many enrolled ids are linked to one id. The results page in Manyarm names it.",
    "unmatched_observations": "Most likely one sender spells ids differently, or uses other ids. "
    "The results page in Manyarm has examples.",
}
WITHOUT_GROUP = (
    "Most likely an arm fails for one kind of unit. The results page in Manyarm names it."
)
# Messages that 0.1.0 stored have no headline. Theirs is worked out from what they do hold.
UNSTATED = Headline(
    label="", tone="", sentence="", splits_traffic=False, to_decide=(), next_step=None
)


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One experiment. `results` leaves out segments and secondary metrics.

    `changes`, `shift` (the largest gain in weight) and `new_units` are since the last report.
    """

    key: str
    name: str
    description: str
    url: str
    status: str
    simulated: bool
    chosen_arm: str | None
    update: int | None
    updated_at: datetime | None
    results: Results
    to_decide: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    shift: str | None = None
    new_units: int = 0
    headline: Headline = UNSTATED

    def __post_init__(self) -> None:
        if self.headline == UNSTATED:
            arms = {arm.name: arm.key for arm in self.results.arms}
            chosen = arms.get(self.chosen_arm or "")
            state = replace(results_state(self.results), status=self.status, chosen_arm=chosen)
            object.__setattr__(self, "headline", headline_for(state))

    def line(self, sentences: Iterable[str]) -> str:
        return f"{self.name}{' (simulated)' * self.simulated}: {' '.join(sentences)}"


@dataclass(frozen=True, kw_only=True)
class Saving:
    """The gain over even splits, in one metric's units."""

    metric: str
    name: str
    kind: str
    amount: float
    experiments: int


@dataclass(frozen=True, kw_only=True)
class Content:
    kind: str
    title: str
    summary: str
    at: datetime
    time_zone: str
    since: datetime | None = None
    experiments: tuple[Entry, ...] = ()
    saved: tuple[Saving, ...] = ()

    @property
    def subject(self) -> str:
        return one_line(f"{self.title}: {self.summary}" if self.kind == REPORT else self.title)


def for_outsiders(results: Results) -> Results:
    """With nothing about single units: no ids, and no segments, whose labels are attributes."""
    health = tuple(
        replace(one, text=WITHOUT_IDS.get(one.check, one.text)) for one in results.health
    )
    results = with_harm_named(results, with_values=False)
    return _without_values(replace(results, health=health, segments=()))


def _without_values(results: Results) -> Results:
    """Of the values that are told apart, such as customers' names, only the rule's are shown."""
    health = tuple(
        replace(one, text=WITHOUT_GROUP) if one.check == "context_ratio" else one
        for one in results.health
    )
    if found := results.personalisation:
        attributes = tuple(
            replace(one, told_apart=(plural(len(one.told_apart), "value"),))
            if one.told_apart
            else one
            for one in found.attributes
        )
        found = replace(found, attributes=attributes)
    return replace(results, health=health, personalisation=found)


def content_of(message: Message) -> Content:
    return msgspec.convert(message.content, Content)


def one_line(text: str) -> str:
    return " ".join(text.split())
