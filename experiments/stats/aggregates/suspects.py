"""Finding outcomes that do not belong with the rest: timestamps, cents among dollars, bots.

It reads how many units lie in each doubling of magnitude, here called a step. Honest tails,
lognormal and Pareto among them, thin out at least as fast with every step. Two things break that
pattern: a gap with more units beyond it, and a tail that only one arm has.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from .arrays import divide
from .cells import Floats
from .moments import ARM, COUNT, SIZE_BIAS, Y_SIZE, Moments, size_of

# Suspects are at least this many times the usual value. Nearer ones are left to the cap.
FAR = 16
# No list of prices spans more than this.
ABSURD = 400
# Fewer suspects than this cannot be told from chance, and do not hold a test.
SEVERAL = 5
# A band that leans toward some arms is not counted as a product of all until it has this many.
MANY = 20
# An arm has suspects of its own when they are this many times as common there as elsewhere.
LOPSIDED = 4
# Likelihood-ratio statistics (chi-square, one degree of freedom) that count as evidence. They
# are high because many steps are tried, every night.
GAP_EVIDENCE, TAIL_EVIDENCE, SHARE_EVIDENCE = 20.0, 13.0, 12.0
# In a gap, at most this share of the units that reach a step stay in it. Pareto 1 keeps half.
GAP_DENSITY = 0.3
SPANS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24])
# The most steps, or doublings, by which an honest arm is taken to move all its values.
MOST_SHIFT = 3
FEWEST_IN_ARM = 10


@dataclass(frozen=True, kw_only=True)
class Suspects:
    """The units whose magnitudes are above `limit` and at most `top`, both powers of two."""

    limit: float
    top: float
    units: tuple[int, ...]  # in each arm
    typical: float  # their geometric mean magnitude
    usual: float  # that of the units below them
    serious: bool

    @property
    def absurd(self) -> bool:
        return self.typical >= ABSURD * self.usual


@dataclass(frozen=True)
class _Steps:
    """Non-zero outcomes by step. Step 0 holds the smallest, whose size is `first`."""

    first: int
    counts: Floats  # (arms, steps)
    logs: Floats  # (arms, steps), the sum of the base-2 logarithms of magnitudes

    def edge(self, step: int) -> float:
        """The magnitude at which a step begins."""
        return 2.0 ** min(self.first + step - 1 - SIZE_BIAS, 1000)

    def log_spread(self, start: int, end: int) -> tuple[float, float]:
        """The mean and standard deviation of the logarithms in those steps."""
        counts, logs = self.counts[:, start:end].sum(0), self.logs[:, start:end].sum(0)
        mean = float(logs.sum() / counts.sum())
        return mean, math.sqrt(counts @ (divide(logs, counts) - mean) ** 2 / counts.sum())

    def suspects(self, start: int, end: int, *, serious: bool) -> Suspects:
        return Suspects(
            limit=self.edge(start),
            top=self.edge(int(np.flatnonzero(self.counts[:, :end].any(0))[-1]) + 1),
            units=tuple(int(units) for units in self.counts[:, start:end].sum(1)),
            typical=2 ** self.log_spread(start, end)[0],
            usual=2 ** self.log_spread(0, start)[0],
            serious=serious,
        )


def find_suspects(
    moments: Moments, column: int, *, amounts: bool, real_up_to: float = 0.0
) -> list[Suspects]:
    """Each band of suspects, the lowest first.

    Among `amounts`, unlike counts, a band that the arms share is taken for a dearer product.
    """
    moments = moments.where(moments.keys[Y_SIZE + column] != 0)
    if moments.sums[COUNT].sum() < FEWEST_IN_ARM:
        return []
    steps = _steps(moments, column)
    base, end = _base(steps.counts), steps.counts.shape[1]
    found = []
    for start, stop in pairwise([*_gaps(steps.counts.sum(0), base, end), end]):
        band = steps.suspects(start, stop, serious=bool(steps.counts[:, start:].sum() >= SEVERAL))
        if band.typical <= max(FAR * band.usual, real_up_to):
            continue
        if amounts and not band.absurd and not _is_hundredfold(steps, start, stop):
            units = np.array(band.units, float)
            evidence = _lopsidedness(units, steps.counts.sum(1))
            shared = (units > 0).sum() > 1 and evidence < SHARE_EVIDENCE + len(units)
            if shared and units.sum() >= (MANY if evidence else SEVERAL):
                continue
            band = replace(band, serious=band.serious and not shared)
        found.append(band)
        end = min(end, start)
    lowest = max(base + int(math.log2(FAR)), int(size_of(real_up_to)) - steps.first + 1)
    if (start := _own_tail(steps, lowest, end)) is not None:
        found.insert(0, steps.suspects(start, end, serious=True))
    return found


def _steps(moments: Moments, column: int) -> _Steps:
    sizes, count = np.abs(moments.keys[Y_SIZE + column]), moments.sums[COUNT]
    means = np.abs(moments.origins[column] + moments.sums[column] / count)
    # Sums that were added and subtracted can round a tiny mean out of its step.
    logs = np.log2(np.maximum(means, 1e-300)).clip(sizes - SIZE_BIAS - 1, sizes - SIZE_BIAS)
    shape = (moments.keys[ARM].max() + 1, np.ptp(sizes) + 1)
    cell = moments.keys[ARM] * shape[1] + sizes - sizes.min()
    sums = (np.bincount(cell, row, math.prod(shape)) for row in (count, count * logs))
    return _Steps(int(sizes.min()), *(row.reshape(shape).astype(float) for row in sums))


def _base(counts: Floats) -> int:
    """The step of the lowest arm's lower quartile, which is sound even if most values are not."""
    rows = np.vstack([counts.sum(0), counts[counts.sum(1) >= FEWEST_IN_ARM]]).cumsum(1)
    return int((rows >= rows[:, -1:] / 4).argmax(1).min())


def _gaps(counts: Floats, start: int, end: int) -> list[int]:
    """The middles of spans of steps that stop far fewer of the units that reach them than the
    span before does. The clearest is found first, and then those on each side of it.
    """
    inside = counts[start:end]
    stopped = np.append(0, inside.cumsum())
    reached = np.append(0, inside[::-1].cumsum()[::-1].cumsum())
    middle = np.arange(len(inside))[:, None, None]
    low, high = np.maximum(middle - SPANS[:, None], 0), np.minimum(middle + SPANS, len(inside))
    before = stopped[middle] - stopped[low], reached[middle] - reached[low]
    after = stopped[high] - stopped[middle], reached[high] - reached[middle]
    is_thin = (divide(*after) <= GAP_DENSITY) & (stopped[high] < stopped[-1])
    if not is_thin.any():
        return []
    evidence = _evidence(*before, *after) * is_thin
    if evidence.max() < GAP_EVIDENCE:
        return []
    first, _, span = np.unravel_index(evidence.argmax(), evidence.shape)
    gap = inside[first : first + SPANS[span]]
    emptiest = np.flatnonzero(gap == gap.min())
    cut = start + int(first + emptiest[len(emptiest) // 2]) + 1
    return [*_gaps(counts, start, cut), cut, *_gaps(counts, cut, end)]


def _lopsidedness(units: Floats, everyone: Floats) -> float:
    """The evidence that a band is far more common in some arms than in the rest; often zero."""
    order = np.argsort(-divide(units, everyone))
    hits, tries = units[order].cumsum(), everyone[order].cumsum()
    more, less = (hits, tries), (hits[-1] - hits, tries[-1] - tries)
    lopsided = (divide(*more) >= LOPSIDED * divide(*less)) & (less[1] > 0)
    return float((_evidence(*more, *less) * lopsided).max())


def _is_hundredfold(steps: _Steps, start: int, end: int) -> bool:
    """Whether a band is a copy of the values below it, at a hundred times their size."""
    (usual, spread), (far, far_spread) = steps.log_spread(0, start), steps.log_spread(start, end)
    error = spread * (0.15 + 3 / math.sqrt(steps.counts[:, start:end].sum()))
    return far_spread >= spread / 4 and abs(far - usual - math.log2(100)) <= 0.03 + error


def _own_tail(steps: _Steps, lowest: int, end: int) -> int | None:
    """The step from which one arm has far more units than the others, if there is one.

    An honest lift moves all of an arm's values, so the others' are first moved by as much.
    """
    counts, logs = steps.counts[:, :end], steps.logs[:, :end].sum(1)
    reaching, starts = counts[:, ::-1].cumsum(1)[:, ::-1], np.arange(lowest, end)
    units, best, start = reaching[:, 0], TAIL_EVIDENCE + 2 * math.log(len(counts)), None
    if not starts.size:
        return None
    for arm in np.flatnonzero((units > 0) & (units.sum() - units >= FEWEST_IN_ARM)):
        others = reaching.sum(0) - reaching[arm]
        shift = logs[arm] / units[arm] - (logs.sum() - logs[arm]) / others[0]
        moved = np.interp(starts - np.clip(shift, 0, MOST_SHIFT), np.arange(end), others)
        own, rest = (reaching[arm, starts], units[arm]), (moved, others[0])
        lopsided = (divide(*own) >= LOPSIDED * divide(*rest)) & (own[0] >= SEVERAL)
        if not lopsided.any():
            continue
        evidence = _evidence(*own, *rest) * lopsided
        if evidence.max() > best:
            best, start = evidence.max(), int(starts[evidence.argmax()])
    return start


def _evidence(
    hits: ArrayLike, tries: ArrayLike, other_hits: ArrayLike, other_tries: ArrayLike
) -> Floats:
    """The likelihood-ratio statistic for the first rate being the higher; zero if it is not."""

    def fit(hits: ArrayLike, tries: ArrayLike) -> Floats:
        rate = divide(hits, tries).clip(1e-12, 1 - 1e-12)
        return hits * np.log(rate) + np.subtract(tries, hits) * np.log1p(-rate)

    together = fit(np.add(hits, other_hits), np.add(tries, other_tries))
    apart = fit(hits, tries) + fit(other_hits, other_tries)
    return 2 * (apart - together) * (divide(hits, tries) > divide(other_hits, other_tries))
