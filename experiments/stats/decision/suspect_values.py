"""Suspects as the results report them, for an experiment and for a file alike."""

from collections.abc import Sequence

from experiments.stats.aggregates.suspects import Suspects
from experiments.stats.results import SuspectValues

CHECK = "broken_values"
TITLE = "Some values look broken"
CAUSES = "Most likely a timestamp or cents were sent as a price, or a bot or one id sends for many."


def report_suspects(bands: Sequence[Suspects], key: str, name: str) -> SuspectValues:
    """The highest serious band alone, so that a yearly plan and timestamps get a ruling each."""
    band = max(bands, key=lambda band: (band.serious, band.limit))
    return SuspectValues(
        metric=key,
        name=name,
        above=band.limit,
        up_to=band.top,
        typical=band.typical,
        usual=band.usual,
        units=band.units,
        serious=band.serious,
    )


def describe_suspects(values: SuspectValues, arm_names: Sequence[str]) -> str:
    count = sum(values.units)
    arms = [f"{n:,} in {name}" for n, name in zip(values.units, arm_names, strict=False) if n]
    return (
        f"{values.name}: {count:,} {'unit has a value' if count == 1 else 'units have values'} "
        f"of about {_rough(values.typical)} in size, where about {_rough(values.usual)} is usual "
        f"({', '.join(arms)})."
    )


def _rough(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.15g}"
