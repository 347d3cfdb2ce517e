from dataclasses import replace

from . import _net_sum
from ._kind import Kind

PLAIN = Kind(
    position=2,
    label="The total of its values, such as revenue",
    before_event="Total of",
    after_event="total",
    file_note="a unit's outcome is the sum of its rows",
    fields=(*Kind.fields, *_net_sum.FIELDS),
    complete=_net_sum.complete_window,
    aggregate=_net_sum.GROSS,
    needs_value=True,
)
NET = replace(
    PLAIN,
    check=_net_sum.check_subtraction,
    aggregate=_net_sum.AGGREGATE,
    details=_net_sum.Subtractions(),
)
KIND = replace(PLAIN, net=NET)
