"""Whether the ids that send observations are those that were enrolled."""

from experiments.models import Assignment, Experiment, LinkedId


def match_units(experiment: Experiment, units: set[str]) -> tuple[set[str], list[int]]:
    """Those that are enrolled, under that id or a linked one, and their assignments' ids."""
    persons = LinkedId.objects.persons_of(units)
    rows = Assignment.objects.filter(experiment=experiment, unit__in=units.union(*persons.values()))
    found = dict(rows.values_list("id", "unit"))
    enrolled = set(found.values())
    return {unit for unit in units if enrolled & persons.get(unit, {unit})}, list(found)
