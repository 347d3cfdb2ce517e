"""Whether the ids that send observations are those that were enrolled."""

from experiments.models import Alias, Assignment, Experiment


def match_units(experiment: Experiment, units: set[str]) -> tuple[set[str], list[int]]:
    """Those that are enrolled, under that id or a linked one, and their assignments' ids."""
    links = list(Alias.objects.filter(unit__in=units).values_list("unit", "other"))
    candidates = units | {other for _, other in links}
    rows = Assignment.objects.filter(experiment=experiment, unit__in=candidates)
    found = dict(rows.values_list("id", "unit"))
    enrolled = set(found.values())
    return (units & enrolled) | {unit for unit, other in links if other in enrolled}, list(found)
