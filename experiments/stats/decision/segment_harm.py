"""Whether the arm that is about to ship does harm within a segment.

Segments' intervals already hold together 95% of the time. Harm is shown where one lies wholly on
the wrong side of zero, and it stands until the lift itself crosses zero: a verdict that was left
to a person must not ship by itself on the first night that noise pulls the interval back.
"""

from collections.abc import Sequence

from experiments.stats.results import ArmComparison

# In the arm and in the control. With fewer, a run of luck can pass for harm.
FEWEST_UNITS = 30


def is_harmed(
    segment: Sequence[ArmComparison],
    arm: int,
    overall: ArmComparison,
    *,
    higher_is_better: bool = True,
    shown_before: bool = False,
) -> bool:
    """`overall` is the arm's lift over all units, averaged so far as a segment's is.

    A segment must be worse than that too, or a dip at launch, which the arm has since recovered
    from, would read as harm in every segment.
    """
    row = segment[arm]
    lift, interval, usual = row.relative_lift, row.relative_lift_interval, overall.relative_lift
    if lift is None or usual is None:
        lift, interval, usual = row.lift, row.lift_interval, overall.lift
    if lift is None or interval is None or min(row.units, segment[0].units) < FEWEST_UNITS:
        return False
    sign = 1 if higher_is_better else -1
    at_best = sign * lift if shown_before else max(sign * end for end in interval)
    return at_best < min(sign * (usual or 0), 0)
