"""Effects as a sum of blocks, each with its own prior, and the data to say which are needed.

A block is one way in which an arm's effect may vary: with the arm's age, the weekday, a unit's
device. Its coefficients are independent and normal, with a standard deviation, its size, that
has a few possible values, zero among them. Each combination of sizes is weighed by its marginal
likelihood, so a block that the data do not need costs almost nothing.

As in `estimate`, each row of the cells has a free level. A row is a period, or a period in one
context. The data then reduce to one information matrix and one score.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from experiments.stats.aggregates.arrays import diagonal, divide
from experiments.stats.aggregates.cells import Cells, Floats, Indices

from .estimates import Estimate
from .posteriors import Posterior


class Size(NamedTuple):
    sd: Floats | float  # in the metric's units: one number, or one for each run
    chance: float  # before any data


@dataclass(frozen=True)
class Block:
    """Each arm has a coefficient for each term, which moves a cell by that term's value there.

    With `parts`, coefficients belong to parts that arms share, such as a factor's options, and
    an arm's own is the sum over its row of `parts`.
    """

    terms: Floats  # (..., rows, arms, terms). Rows or arms may be 1, to hold for all.
    sizes: Sequence[Size]
    parts: Floats | None = None  # (arms, parts)


def constant_block(sizes: Sequence[Size], parts: Floats | None = None) -> Block:
    """An effect that is the same in every row."""
    return Block(np.ones((1, 1, 1)), sizes, parts)


class Combinations(NamedTuple):
    """What the data say of the kept blocks, for each combination of the others' sizes."""

    sizes: Indices  # (combinations, blocks integrated out): the index of each one's size
    log_weight: Floats  # (combinations, ...): of prior chance times marginal likelihood
    information: Floats  # (combinations, ..., kept coefficients, the same)
    score: Floats  # (combinations, ..., kept coefficients)


@dataclass(frozen=True)
class Model:
    """Blocks fitted to cells. `fit` gives the variances; figures are in the metric's direction."""

    cells: Cells
    fit: Estimate
    blocks: Sequence[Block]

    def integrate_out(self, keep: int = 0) -> Combinations:
        """Average over the coefficients of all but the first `keep` blocks.

        Each step is a Schur complement that the later combinations share, so put the largest
        block last. A weight is that of the kept coefficients being zero.
        """
        blocks = [(self._width(block), block.sizes) for block in self.blocks[keep:]]
        return integrate_blocks(*self._data, blocks)

    def effects(self, sizes: Sequence[int], terms: Sequence[Floats]) -> Posterior:
        """One run's arm effects in any rows, seen or not: (rows, arms).

        For each block, `sizes` has the index of its size and `terms` its values in those rows.
        """
        shape = (max(len(values) for values in terms), self.cells.arms)
        columns, spreads = [], []
        for block, size, values in zip(self.blocks, sizes, terms, strict=True):
            by_part = _spread(values, shape)[..., None] * self._parts(block)[:, None]
            columns.append(by_part.reshape(*shape, -1))
            spreads.append(np.full(self._width(block), block.sizes[size].sd))
        sd = np.concatenate(spreads)
        design = sd * np.concatenate(columns, -1)
        information, score = self._data
        covariance = np.linalg.inv(np.eye(len(sd)) + sd[:, None] * information * sd)
        return Posterior(design @ (covariance @ (sd * score)), design @ covariance @ design.mT)

    @cached_property
    def _data(self) -> tuple[Floats, Floats]:
        """The information and the score of all coefficients: by block, then term, then part."""
        shape = self.cells.count.shape
        terms = [_spread(block.terms, shape).swapaxes(-3, -1) for block in self.blocks]
        information, score = within_rows(self.cells, self.fit, np.concatenate(terms, -3))
        if all(block.parts is None for block in self.blocks):
            return information, score
        parts = [self._parts(block) for block in self.blocks for _ in range(block.terms.shape[-1])]
        return _to_parts(_to_parts(information, parts).mT, parts), _to_parts(score, parts)

    def _parts(self, block: Block) -> Floats:
        return np.eye(self.cells.arms) if block.parts is None else block.parts

    def _width(self, block: Block) -> int:
        return block.terms.shape[-1] * self._parts(block).shape[-1]


def integrate_blocks(
    information: Floats, score: Floats, blocks: Sequence[tuple[int, Sequence[Size]]]
) -> Combinations:
    """Average over the last coefficients, which are in blocks of these widths and sizes."""
    information, score = information[None], score[None]
    log_weight = np.zeros(score.shape[:-1])
    for width, sizes in reversed(blocks):
        steps = [_integrate_last(information, score, width, size) for size in sizes]
        information, score, gain = (np.concatenate(part) for part in zip(*steps, strict=True))
        log_weight = gain + np.concatenate([log_weight] * len(steps))
    indices = list(product(*(range(len(sizes)) for _, sizes in blocks)))
    return Combinations(np.array(indices, dtype=np.intp), log_weight, information, score)


def weigh_sizes(information: Floats, score: Floats, sizes: Sequence[Size]) -> Floats:
    """The log weight of each size of one block."""
    return np.array([_integrate_last(information, score, len(score), size)[2] for size in sizes])


def weighted_residuals(cells: Cells, fit: Estimate) -> tuple[Floats, Floats]:
    """Each cell's precision, and that times its mean less its row's: (..., arms, rows)."""
    precision = divide(1, fit.variance)[..., None]
    weight = cells.count.mT * precision
    mean = (fit.level - cells.offset)[..., None, None]
    centred = (cells.total - mean * cells.count).mT * precision
    row_mean = divide(centred.sum(-2, keepdims=True), weight.sum(-2, keepdims=True))
    return weight, centred - weight * row_mean


def chances_from(log_weight: Floats) -> Floats:
    """Weights that sum to one over the first axis."""
    weight = np.exp(log_weight - log_weight.max(0))
    return weight / weight.sum(0)


def _to_parts(values: Floats, parts: Sequence[Floats]) -> Floats:
    """Turn a last axis of terms and arms into one of terms and each term's parts."""
    by_term = np.split(values, len(parts), -1)
    return np.concatenate([one @ part for one, part in zip(by_term, parts, strict=True)], -1)


def _spread(terms: Floats, shape: tuple[int, ...]) -> Floats:
    return np.broadcast_to(terms, (*shape, terms.shape[-1]))


def within_rows(cells: Cells, fit: Estimate, terms: Floats) -> tuple[Floats, Floats]:
    """Weighted least squares for each arm's coefficient of each term, with free row levels.

    `terms` is shaped (..., terms, arms, rows).
    """
    *runs, count, arms, rows = terms.shape
    terms = np.ascontiguousarray(terms)
    weight, residual = weighted_residuals(cells, fit)
    row_weight = weight.sum(-2, keepdims=True)
    score = np.vecdot(terms, residual[..., None, :, :])

    # What a row's level could explain is taken from what each arm's own cells would give.
    shared = terms * divide(weight, np.sqrt(row_weight))[..., None, :, :]
    shared = shared.reshape(*runs, count * arms, rows)
    information = -(shared @ shared.mT)
    by_arm = terms.swapaxes(-3, -2)
    within_arms = np.einsum("...ikjk->...kij", information.reshape(*runs, count, arms, count, arms))
    within_arms += (by_arm * weight[..., None, :]) @ by_arm.mT
    return information, score.reshape(*runs, count * arms)


def _integrate_last(
    information: Floats, score: Floats, width: int, size: Size
) -> tuple[Floats, Floats, Floats]:
    """The information and score left without the last `width` coefficients, and the log weight."""
    kept, last = slice(None, -width), slice(-width, None)
    log_chance = np.full(score.shape[:-1], np.log(size.chance))
    if not np.any(size.sd):
        return information[..., kept, kept], score[..., kept], log_chance
    # One Cholesky factor gives the determinant, and what the block explains of the others and of
    # the score. Its last corner goes unread, and need only be large enough for it to exist.
    sd = np.asarray(size.sd)[..., None, None]
    count = score.shape[-1]
    bordered = np.zeros((*score.shape[:-1], count + 1, count + 1))
    bordered[..., :width, :width] = sd**2 * information[..., last, last]
    bordered[..., width:-1, :width] = sd * information[..., kept, last]
    bordered[..., -1:, :width] = sd * score[..., None, last]
    diagonal(bordered)[...] += np.where(np.arange(count + 1) < width, 1, 1e200)
    root = np.linalg.cholesky(bordered)
    border = root[..., width:, :width]
    explained = border @ border.mT
    log_determinant = 2 * np.log(diagonal(root)[..., :width]).sum(-1)
    return (
        information[..., kept, kept] - explained[..., :-1, :-1],
        score[..., kept] - explained[..., :-1, -1],
        log_chance + (explained[..., -1, -1] - log_determinant) / 2,
    )
