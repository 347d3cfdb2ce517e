"""Checks on people who were enrolled under several ids before those were linked.

Such a person counts once, under their first exposure, which was drawn at random. To leave them
out would select on signing in, which comes after the arm and may depend on it.
"""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from django.db import connection

from experiments.models import Assignment, Experiment, LinkedId
from experiments.models.fields import to_microseconds
from experiments.models.links import FOREVER
from experiments.serving.context_weights import WeightsFinder, weights_finder
from experiments.stats.estimation.sample_ratio import find_mismatch
from experiments.stats.results import HealthProblem

from .checkup import Checkup
from .inheritance import count_conflicts, count_updates

# A few people always turn up in two arms, by using two devices before they sign in.
SHOWN_SHARE, SERIOUS_SHARE, FEW = 0.001, 0.1, 20
# An arm's mean moves by about the share of its units that it gains or loses through links.
UNEVEN_SHARE = 0.005
# No one person is enrolled this often in one experiment.
CROWD = 100
PERIODS_AT_ONCE = 2_000

_ASSIGNMENTS, _IDS = Assignment._meta.db_table, LinkedId._meta.db_table
_ENROLLED_TWICE = f"""
    SELECT person, period, arm, CAST(attributes AS text) FROM (
        SELECT l.person, a.period, a.arm, {{attributes}} AS attributes, a.exposed_us, a.id,
            COUNT(*) OVER (PARTITION BY l.person) AS enrolments
        FROM {_ASSIGNMENTS} a CROSS JOIN {_IDS} l
        WHERE a.experiment_id = %s AND l.unit = a.unit AND l.until = {FOREVER}
    ) linked WHERE enrolments > 1 ORDER BY person, exposed_us, id"""
_IN_BOTH = f"""
    SELECT COUNT(DISTINCT l.person)
    FROM {_ASSIGNMENTS} a CROSS JOIN {_IDS} l CROSS JOIN {_IDS} m CROSS JOIN {_ASSIGNMENTS} b
    WHERE a.experiment_id = %s AND a.exposed_us + 0 < %s
        AND l.unit = a.unit AND l.until = {FOREVER} AND m.person = l.person AND m.until = {FOREVER}
        AND b.experiment_id = %s AND b.unit = m.unit AND b.exposed_us + 0 < %s"""


class Enrolment(NamedTuple):
    person: str
    period: int
    arm: int
    attributes: str | None  # as JSON, where they bear on the weights


Persons = list[list[Enrolment]]  # Each one's enrolments, the earliest first.


def several_enrolments(checkup: Checkup) -> Iterator[HealthProblem]:
    persons = _enrolled_twice(checkup.experiment)
    yield from _two_arms(checkup, persons)
    yield from _uneven_sign_in(checkup, persons)
    yield from _shared_id(checkup, persons)


def two_experiments(checkup: Checkup) -> Iterator[HealthProblem]:
    experiment = checkup.experiment
    if not (experiment.group and experiment.started_at) or not LinkedId.objects.exists():
        return
    overlaps = {}
    for other in experiment.group.experiments.exclude(pk=experiment.pk).exclude(started_at=None):
        if _end_us(other) > to_microseconds(experiment.started_at):
            with connection.cursor() as cursor:
                bounds = [experiment.pk, _end_us(other), other.pk, _end_us(experiment)]
                cursor.execute(_IN_BOTH, bounds)
                if count := cursor.fetchone()[0]:
                    overlaps[str(other)] = count
    if overlaps:
        where = " and ".join(f"{count:,} in {name}" for name, count in overlaps.items())
        yield HealthProblem(
            check="two_experiments",
            title="People are in two experiments of one group",
            text=f"Of {checkup.primary.units:,} units, some are in another experiment of the "
            f"group too: {where}. They entered under different ids, which were linked afterwards. "
            "Each result still compares its arms fairly, but includes any effect of the two "
            "changes together. To prevent it, link ids at sign-in before assigning, or assign "
            "only signed-in ids.",
            serious=False,
            extent={"share": sum(overlaps.values()) / max(checkup.primary.units, 1)},
        )


def _end_us(experiment: Experiment) -> int:
    return to_microseconds(experiment.concluded_at) if experiment.concluded_at else FOREVER


def _enrolled_twice(experiment: Experiment) -> Persons:
    if experiment.is_pool or experiment.is_always_on or not LinkedId.objects.exists():
        return []
    with connection.cursor() as cursor:
        attributes = "a.attributes" if experiment.personalise_by else "NULL"
        cursor.execute(_ENROLLED_TWICE.format(attributes=attributes), [experiment.pk])
        rows = map(Enrolment._make, cursor.fetchall())
    return [list(own) for _, own in groupby(rows, attrgetter("person"))]


def _two_arms(checkup: Checkup, persons: Persons) -> Iterator[HealthProblem]:
    """Two devices are ordinary and only blur the arms. An SDK that forgets arms is a fault."""
    units = max(checkup.primary.units, 1)
    moved = count_conflicts(checkup.experiment)
    mixed = sum(len({one.arm for one in own}) > 1 for own in persons)
    if moved + mixed <= SHOWN_SHARE * units:
        return
    sentences = []
    by_account = bool(checkup.experiment.randomise_by)
    if moved and by_account:
        sentences.append(
            f"{moved:,} of {units:,} users came with two accounts that are in different arms, and "
            "saw both. That favours no arm, but makes the lift look smaller than it is."
        )
    elif moved:
        sentences.append(
            f"An SDK reported another arm for {moved:,} of {units:,} units. Most likely it "
            "evaluates locally with a store that forgets arms, or that other processes do not "
            "share, or ids are linked without its knowing."
        )
    if mixed:
        sentences.append(
            f"{mixed:,} of {units:,} people saw different arms under two ids, as on the web and "
            "in an app, before they signed in. That favours no arm, but the lift that you see may "
            f"be about {min(mixed / units, 1):.1%} smaller than one arm everywhere would give. To "
            "avoid it, assign only after sign-in, or give a person one id on all their devices."
        )
    yield HealthProblem(
        check="two_arms",
        title="Units were seen in two arms",
        text=" ".join([*sentences, "Each counts once, under the first arm."]),
        serious=moved >= max(FEW, SERIOUS_SHARE * units) and not by_account,
        extent={"share moved": moved / units, "share": (moved + mixed) / units},
    )


def _uneven_sign_in(checkup: Checkup, persons: Persons) -> Iterator[HealthProblem]:
    """If no arm changes who signs in, linked ids fall among the arms as the weights do.

    Otherwise an arm gains other devices' outcomes where it came first, and loses its own units
    where it came later. Either would pass for an effect on the metric.
    """
    if not persons or checkup.experiment.randomise_by:  # where ids are not drawn one by one
        return
    # Linked ids need not come evenly through a fold, or from each context, so each is held to the
    # weights that it was given.
    numbers = sorted({one.period for own in persons for one in own})
    rows = {number: row for row, number in enumerate(numbers)}
    finders = _weights_finders(checkup.experiment, numbers)
    looks, arms = count_updates(checkup.experiment) + 1, range(len(checkup.primary.arms))
    firsts = [own[0] for own in persons]
    laters = [one for own in persons for one in own[1:]]
    for enrolments in (firsts, laters):
        counts, due = np.zeros((2, len(rows), len(arms)))
        for _, period, arm, attributes in enrolments:
            if period in finders and arm in arms:  # or it is newer than this update
                weights = finders[period](attributes)
                counts[rows[period], arm] += 1
                due[rows[period]] += [weights.get(one, 0.0) for one in arms]
        if mismatch := find_mismatch(counts, due, looks):
            units = max(checkup.primary.counts[:, mismatch.arm].sum(), 1)
            share = abs(mismatch.units - mismatch.expected) / units
            yield HealthProblem(
                check="uneven_sign_in",
                title="An arm changes who signs in",
                text=f"Of the ids that turned out to share a person with another enrolled id, "
                f"{checkup.primary.arms[mismatch.arm]} has {mismatch.units:,} where about "
                f"{mismatch.expected:,.0f} are expected. People who sign in count once, with all "
                "their devices, and the rest count once for each device, so that arm's mean may "
                f"be off by {share:.1%} or more with no real effect. If the lift is far larger "
                "than that, dismiss this. Otherwise run the test again on signed-in ids alone, "
                "or on devices without linking them.",
                serious=bool(share >= UNEVEN_SHARE),
                extent={"share": float(share)},
            )
            return


def _weights_finders(experiment: Experiment, numbers: list[int]) -> dict[int, WeightsFinder]:
    """Those periods alone, since a minutely test may have hundreds of thousands."""
    return {
        period.number: weights_finder(period.context_weights)
        for start in range(0, len(numbers), PERIODS_AT_ONCE)
        for period in experiment.periods.filter(number__in=numbers[start : start + PERIODS_AT_ONCE])
    }


def _shared_id(checkup: Checkup, persons: Persons) -> Iterator[HealthProblem]:
    crowds = [own for own in persons if len(own) > CROWD]
    if not crowds:
        return
    largest = max(crowds, key=len)
    yield HealthProblem(
        check="shared_id",
        title="Many visitors count as one person",
        text=f"{len(largest):,} enrolled ids are linked to “{largest[0].person}”, and count as "
        "one unit. Most likely your application sends one user id for everyone who is not signed "
        "in. Stop that, then look up this id and undo its links.",
        serious=sum(map(len, crowds)) >= SERIOUS_SHARE * checkup.primary.units,
        extent={"ids": sum(map(len, crowds))},
    )
