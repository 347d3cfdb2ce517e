"""Whether the ids that send observations are those that were enrolled."""

from django.db.models import Max

from experiments.models import Assignment, Experiment, LinkedId

POOL_ROUNDS = 28  # a member has an assignment in every period, so only the latest are read


def match_units(experiment: Experiment, units: set[str]) -> tuple[set[str], list[int]]:
    """Those that are enrolled, under that id or a linked one, and their assignments' ids."""
    persons = LinkedId.objects.persons_of(units)
    rows = Assignment.objects.filter(experiment=experiment, unit__in=units.union(*persons.values()))
    if experiment.is_pool and experiment.period:
        rows = rows.filter(round__gt=experiment.period.number - POOL_ROUNDS)
    ids = rows.values_list("id", "unit")
    if experiment.is_always_on:  # a unit has one for each draw
        # No subquery: with stale statistics, PostgreSQL would run it again for every row.
        ids = rows.values("unit").annotate(last=Max("id")).values_list("last", "unit")
    found = dict(ids)
    enrolled = set(found.values())
    return {unit for unit in units if enrolled & persons.get(unit, {unit})}, list(found)
