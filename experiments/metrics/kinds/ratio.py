from collections.abc import Iterator
from typing import Any

from experiments.metrics import kinds
from experiments.stats.aggregates.outcomes import ratio_outcomes

from ._kind import Kind

PARTS = ("numerator", "denominator")


def check_parts(metric: Any) -> Iterator[tuple[str, str]]:
    for name in PARTS:
        part = getattr(metric, name)
        if part is None or part == metric or not kinds.kind_of(part).is_simple:
            yield name, f"Pick a conversion, sum, count or number of days as the {name}."


KIND = Kind(
    position=4,
    label="One metric divided by another",
    fields=PARTS,
    parts=PARTS,
    check=check_parts,
    outcomes_from_sums=ratio_outcomes,
    is_ratio=True,
    is_simple=False,
    has_total=False,
)
