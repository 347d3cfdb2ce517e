"""Sentences for a lift that is fading, growing or tied to the weekday, and for a short test."""

import calendar
from collections.abc import Sequence

import numpy as np

from experiments.durations import is_short
from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.cells import Floats
from experiments.stats.aggregates.times import WEEK
from experiments.stats.decision.reviews import Review
from experiments.stats.estimation.changes import NOVELTY, WEEKDAY
from experiments.stats.results import ArmResult, LiftChange
from experiments.wording import plural

from .sentences import name_of

# The chance that a block is on, and the standard errors by which an arm's lift must have moved.
LIKELY = 0.8
CLEAR = 2.5


def describe_changes(review: Review, arms: Sequence[ArmResult]) -> tuple[LiftChange, ...]:
    """Of each kind, the change in the arm where it is clearest."""
    lasting = review.look.lasting
    if not review.look.fit.ready:
        return ()
    found = [
        describe(review, arms)
        for name, describe in ((NOVELTY, _novelty), (WEEKDAY, _weekday))
        if lasting.belief.chances[lasting.has(name)].sum() > LIKELY
    ]
    return tuple(change for change in (*found, _too_short(review)) if change)


def _too_short(review: Review) -> LiftChange | None:
    look = review.look
    if not look.changes.is_short:
        return None
    days = min(float(look.changes.covers), float(look.closed_days))
    span = plural(max(round(24 * days), 1), "hour") if days < 2 else plural(round(days), "day")
    if 24 * days < 1.5:
        span = plural(max(round(24 * 60 * days), 2), "minute")
    text = f"These results hold for the {span} that they cover."
    if not is_short(review.plan.max_days):
        text += " It takes a week to see what lasts."
    return LiftChange(kind="short", arm=None, text=text)


def _novelty(review: Review, arms: Sequence[ArmResult]) -> LiftChange | None:
    changes = review.look.changes
    # A row for each day on which arms were added, and for each arm the row of its own first day.
    since, row = np.unique(review.look.arm_days, return_inverse=True)
    ages = np.maximum(review.look.arm_days - since[:, None], 0)
    first_days = _departures(review, NOVELTY, changes.novelty_terms(ages, np.ones(len(since))))
    extra, z = (values[row, np.arange(len(arms))] for values in first_days)
    index = int(abs(z).argmax())
    if abs(z[index]) < CLEAR:
        return None
    arm = arms[index]
    is_fading = (extra[index] > 0) == review.plan.higher_is_better
    trend = "is fading" if is_fading else "is improving"
    text = (
        f"{name_of(arm)} {trend}: its lift was about {_lift(arm, extra[index])} on its first day, "
        f"and is settling near {_lift(arm)}."
    )
    if not changes.is_short:
        text += " The results count only what lasts."
    return LiftChange(kind="fading" if is_fading else "growing", arm=arm.key, text=text)


def _weekday(review: Review, arms: Sequence[ArmResult]) -> LiftChange | None:
    changes = review.look.changes
    extra, z = _departures(review, WEEKDAY, changes.weekday_terms(np.eye(WEEK)))
    index = int((z**2).sum(0).argmax())
    if abs(z[:, index]).max() < CLEAR:
        return None
    arm, by_day = arms[index], extra[:, index]
    low, high = (
        f"{_lift(arm, by_day[day])} on "
        + (f"{calendar.day_name[day]}s" if changes.times.monday else f"day {day + 1} of each week")
        for day in (int(by_day.argmin()), int(by_day.argmax()))
    )
    text = (
        f"{name_of(arm)} depends on the weekday: its lift runs from about {low} to {high}. "
        "The results count a whole week."
    )
    return LiftChange(kind="weekday", arm=arm.key, text=text)


def _departures(review: Review, name: str, terms: Floats) -> tuple[Floats, Floats]:
    """What one block adds to each active arm's lift where it has these terms, and that as a z."""
    added = review.look.lasting.added_by(name, terms)
    extra = added.mean - added.mean[:, :1]
    sd = added.against(np.zeros(len(extra), np.intp))
    return extra, divide(extra, sd) * (review.active & review.look.fit.comparable)


def _lift(arm: ArmResult, extra: float = 0.0) -> str:
    """The arm's lasting lift plus `extra`: in percent, where it has a relative lift."""
    lift = (arm.lift or 0.0) + extra
    if arm.lift and arm.relative_lift:
        return f"{round(100 * lift * arm.relative_lift / arm.lift):+,}%"
    return f"{lift:+,.3g}"
