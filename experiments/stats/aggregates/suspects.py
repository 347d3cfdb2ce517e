"""Finding outcomes that do not belong with the rest: timestamps, cents among dollars, bots.

It reads how many units lie in each doubling of magnitude, here called a step. Honest tails,
lognormal and Pareto among them, thin out at least as fast with every step. Two things break that
pattern: a gap with more units beyond it, and a tail that only one arm has. Where cents would
overlap the honest values, the limit is lowered until those left under it cannot lift their arm.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .arrays import divide
from .cells import Flags, Floats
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
# A tail is an arm's own at this many times what the arm's lift and the others' tails foretell.
HEAVIER = 2.5
# Likelihood-ratio statistics (chi-square, one degree of freedom) that count as evidence. They
# are high because many steps are tried, every night.
GAP_EVIDENCE, TAIL_EVIDENCE, SHARE_EVIDENCE = 20.0, 14.0, 12.0
# Chance has far fewer tries at a tail of MANY units, so that needs less.
LARGE_TAIL_EVIDENCE = 9.0
# A tail must also outweigh the others' as they stand: extra small orders are no fault.
PLAINLY_HEAVIER, PLAIN_EVIDENCE = 2, 5.0
# This much holds nothing, but lowers the cap.
DOUBT_EVIDENCE = 2.0
# In a gap, at most this share of the units that reach a step stay in it. Pareto 1 keeps half.
GAP_DENSITY = 0.3
SPANS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24])
# The most steps, or doublings, by which an honest arm is taken to move all its values.
MOST_SHIFT = 3
FEWEST_IN_ARM = 10
# Cents lie this many steps above their dollars.
CENTS = math.log2(100)
# The cents that a limit leaves in may add this share to their arm's total.
LEFT_IN = 0.03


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


class _Tail(NamedTuple):
    """An arm's units from one step on, and the evidence that they are too many."""

    arm: int
    start: int
    units: float
    evidence: float
    plain_evidence: float  # with no allowance for the arm's lift


@dataclass(frozen=True)
class _Steps:
    """Non-zero outcomes by step. Step 0 holds the smallest, whose size is `first`."""

    first: int
    counts: Floats  # (arms, steps)
    logs: Floats  # (arms, steps), the sum of the base-2 logarithms of magnitudes

    def edge(self, step: int) -> float:
        """The magnitude at which a step begins."""
        return 2.0 ** min(self.first + step - 1 - SIZE_BIAS, 1000)

    def at(self, edge: float) -> int:
        """The step that begins at a power of two."""
        return int(size_of(edge)) - self.first + 1

    @cached_property
    def places(self) -> Floats:
        """Where in each step, from 0 to 1, each arm's units lie on average."""
        edges = self.first - 1 - SIZE_BIAS + np.arange(self.counts.shape[1])
        return np.where(self.counts > 0, divide(self.logs, self.counts) - edges, 0.5)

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
    if (steps := _steps(moments, column)) is None:
        return []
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
    lowest = _lowest(steps, real_up_to)
    if (start := _own_tail(steps, lowest, end)) is not None:
        found.insert(0, steps.suspects(start, end, serious=True))
    return _with_overlap(steps, found, lowest) if amounts else found


def doubted_tail(moments: Moments, column: int) -> tuple[int, float] | None:
    """An arm whose tail looks too heavy, proved or not, and the magnitude at which it begins."""
    if (steps := _steps(moments, column)) is None:
        return None
    tails = _heavy_tails(steps, _lowest(steps, 0), steps.counts.shape[1])
    tail = max(tails, key=lambda tail: tail.evidence, default=None)
    if tail is None or tail.evidence < DOUBT_EVIDENCE:
        return None
    return tail.arm, steps.edge(tail.start)


def _steps(moments: Moments, column: int) -> _Steps | None:
    """None if there are too few to judge."""
    moments = moments.where(moments.keys[Y_SIZE + column] != 0)
    if moments.sums[COUNT].sum() < FEWEST_IN_ARM:
        return None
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


def _lowest(steps: _Steps, real_up_to: float) -> int:
    """The first step that may hold suspects."""
    return max(_base(steps.counts) + int(math.log2(FAR)), steps.at(real_up_to))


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
    return far_spread >= spread / 4 and abs(far - usual - CENTS) <= 0.03 + error


def _own_tail(steps: _Steps, lowest: int, end: int) -> int | None:
    """The step from which one arm is proved to have far more units than the others, if any."""
    allowance = 2 * math.log(len(steps.counts))
    proved = [
        tail
        for tail in _heavy_tails(steps, lowest, end)
        if tail.evidence - allowance > (TAIL_EVIDENCE if tail.units < MANY else LARGE_TAIL_EVIDENCE)
        and tail.plain_evidence > PLAIN_EVIDENCE
    ]
    return max(proved, key=lambda tail: tail.evidence).start if proved else None


def _heavy_tails(steps: _Steps, lowest: int, end: int) -> Iterator[_Tail]:
    """Each arm and step from which the arm has far more units than its own body foretells.

    An honest lift moves all of an arm's values, so the others' are first moved by as much: down
    too, or a worse arm could hide a tail in the room that its loss leaves.
    """
    counts, logs = steps.counts[:, :end], steps.logs[:, :end].sum(1)
    reaching, starts = counts[:, ::-1].cumsum(1)[:, ::-1], np.arange(lowest, end)
    units = reaching[:, 0]
    if not starts.size:
        return
    for arm in np.flatnonzero((units > 0) & (units.sum() - units >= FEWEST_IN_ARM)):
        others = np.arange(len(units)) != arm
        own, rest = reaching[arm, starts], units[others].sum()
        shift = logs[arm] / units[arm] - logs[others].sum() / rest
        moved = _reaching(steps, others, end, starts - np.clip(shift, -MOST_SHIFT, MOST_SHIFT))
        heavy = (own >= SEVERAL) & (own / units[arm] >= HEAVIER * moved / rest)
        if not heavy.any():
            continue
        unmoved = reaching[others].sum(0)[starts]
        evidence, plain = _evidence(own, units[arm], np.array([moved, unmoved]), rest)
        plain *= own / units[arm] >= PLAINLY_HEAVIER * unmoved / rest
        for at in np.flatnonzero(heavy):
            yield _Tail(int(arm), int(starts[at]), own[at], evidence[at], plain[at])


def _reaching(steps: _Steps, arms: Flags, end: int, points: Floats) -> Floats:
    """How many units of those arms lie above each point, which may be inside a step.

    It errs high. A step's units are taken to fill it evenly or, if that puts more of them above
    the point, to lie around their mean, as those of a price near the step's top do.
    """
    places = steps.places[arms, :end]
    width = np.maximum(2 * np.minimum(places, 1 - places), 0.1)
    inside = points[:, None, None] - np.arange(end)
    above = np.maximum(1 - inside, (places - inside) / width + 0.5)
    return np.asarray((above.clip(0, 1) * steps.counts[arms, :end]).sum((1, 2)))


def _with_overlap(steps: _Steps, bands: list[Suspects], lowest: int) -> list[Suspects]:
    """Join the bands that cents could have filled, and lower their limit to take in the rest.

    Cents spread as widely as dollars do, so those beyond a limit tell how many are under it.
    """
    if not bands:
        return bands
    start, size = steps.at(bands[0].limit), steps.counts.shape[1]
    units = steps.counts.sum(1)
    arm = int(divide(bands[0].units, units).argmax())
    everyone, edges = np.ones(len(units), bool), np.arange(size + 1.0)
    copy = _reaching(steps, everyone, start, edges - CENTS) / steps.counts[:, :start].sum()
    joined = [band for band in bands if copy[steps.at(band.limit)] >= LEFT_IN]
    if not any(band.serious for band in joined):
        return bands
    end = steps.at(joined[-1].top)
    beyond = steps.counts[:, start:end].sum(1)
    usual = divide(beyond.sum() - beyond[arm], units.sum() - units[arm])
    broken = max(beyond[arm] - usual * units[arm], 0) / copy[start]
    values = 2.0 ** np.arange(-start, 0)
    cents = (-broken * np.diff(copy[: start + 1]) * values).cumsum()
    totals = (steps.counts[arm, :start] * values).cumsum()
    while start > lowest and cents[start - 1] > LEFT_IN * totals[start - 1]:
        start -= 1
    return [steps.suspects(start, end, serious=True), *bands[len(joined) :]]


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
