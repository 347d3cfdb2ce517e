"""One metric in a personalised experiment, where arms are compared only within a context."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from experiments.stats import Cells, pool_contexts
from experiments.stats.aggregates.cells import FIELDS, Flags, Floats, Indices
from experiments.stats.aggregates.moments import CONTEXT, COUNT, Moments
from experiments.stats.aggregates.outcomes import Outcomes
from manyarm_rules.contexts import Coding, count_codes, count_contexts

from .measurements import Measurement


@dataclass(frozen=True, kw_only=True)
class ContextOutcomes(Outcomes):
    """`cells` has the mix of contexts evened out, so it can be read as any experiment's are."""

    by_context: Cells  # (rows, contexts, arms)


@dataclass(frozen=True, kw_only=True)
class ContextMeasurement(Measurement):
    codings: Sequence[Coding]

    @cached_property
    def counts_by_context(self) -> Floats:
        """All enrolled units, shaped (periods, contexts, arms)."""
        contexts, arms = count_contexts(self.codings), len(self.arms)
        units = self.everyone.by_context(contexts)
        counts = units.by_cell(units.sums[COUNT], (self.periods * contexts, arms))
        return counts.reshape(self.periods, contexts, arms)

    def among(self, contexts: Flags) -> Self:
        return replace(self, tally=self.tally.where(contexts[self.tally.keys[CONTEXT]]))

    @cached_property
    def _codes(self) -> Indices:
        return np.array(list(np.ndindex(*map(count_codes, self.codings))))

    def _outcomes(self, moments: Moments, rows: int) -> Outcomes:
        contexts = count_contexts(self.codings)
        flat = super()._outcomes(moments.by_context(contexts), rows * contexts)
        shape = rows, contexts, len(self.arms)
        sums = {name: getattr(flat.cells, name).reshape(shape) for name in FIELDS}
        cells = replace(flat.cells, **sums)
        pooled = pool_contexts(cells, self._codes)
        return ContextOutcomes(pooled, flat.variance_reduction, by_context=cells)


def cells_by_context(outcomes: Outcomes) -> Cells:
    assert isinstance(outcomes, ContextOutcomes)
    return outcomes.by_context
