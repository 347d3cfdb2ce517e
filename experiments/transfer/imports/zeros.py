"""Whether a row whose value is 0 or empty is an event. In a row for each unit, it means none."""

from collections.abc import Iterable
from dataclasses import dataclass

from experiments.metrics.kinds import KINDS
from experiments.transfer.reading.errors import FileError
from experiments.transfer.reading.options import Layout
from experiments.wording import plural, quoted


@dataclass(slots=True)
class Values:
    """How many of an event's rows hold what."""

    zeros: int = 0
    empty: int = 0
    ones: int = 0
    others: int = 0

    def count(self, value: float | None) -> None:
        if value is None:
            self.empty += 1
        elif value == 0:
            self.zeros += 1
        elif value == 1:
            self.ones += 1
        else:
            self.others += 1


def skips_zeros(event: str, values: Values, kinds: Iterable[str], layout: Layout) -> bool:
    """`kinds` are those of the metrics that read the event. Asks where either could be meant."""
    if layout.zeros:
        return layout.zeros == "skip"
    readers = [KINDS[kind] for kind in kinds]
    nothings = values.zeros + values.empty
    if not values.zeros and not (layout.event_name and nothings and values.ones + values.others):
        return False
    is_flag = not values.others
    # A count of rows beside their sum may be a rate's denominator, which needs the zeros.
    counts_rows = any(not (kind.is_rate or kind.needs_value) for kind in readers)
    if layout.event_name and is_flag and not counts_rows:
        return True
    matters = not all(kind.needs_value for kind in readers)
    if layout.event_name:
        doubtful = matters or (not readers and nothings >= values.ones + values.others)
    else:  # a log of named events, where a zero is usually a free order
        doubtful = is_flag and values.ones > 0 and any(kind.is_rate for kind in readers)
    if doubtful:
        raise FileError(
            f"{quoted(event)} has the value 0, or none, in {plural(nothings, 'row')}. Did it "
            "happen in those rows? Set --zeros to skip if it did not, or to keep if it did.",
            "zeros",
        )
    return False
