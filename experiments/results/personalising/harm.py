"""The segments that a rule harms, which then waits for a person as one arm would."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from experiments.models import Experiment
from experiments.results.harmed_segments import mark_harm
from experiments.stats.aggregates.segments import Split
from experiments.stats.results import SegmentResult

from .reviews import ContextReview


def mark_harm_of_rule(
    experiment: Experiment,
    segments: Sequence[SegmentResult],
    splits: Sequence[Split],
    review: ContextReview,
) -> tuple[SegmentResult, ...]:
    """Each of its arms is judged only among the units that it would get."""
    arm_of_context, plan = review.arm_of_context, review.overall.plan
    harms = set()
    for index in set(arm_of_context.tolist()) - {0}:
        own = review.primary.among(arm_of_context == index)
        shipping = replace(review.overall, arm=np.asarray(index))
        found = own.by_segment(splits, plan.practical_difference)
        key = own.arms[index].key
        harms |= {
            (one.attribute, one.value, key)
            for one in mark_harm(experiment, found, own, shipping)
            if key in one.harmed
        }
    keys = [arm.key for arm in review.primary.arms]
    return tuple(
        replace(one, harmed=tuple(key for key in keys if (one.attribute, one.value, key) in harms))
        for one in segments
    )
