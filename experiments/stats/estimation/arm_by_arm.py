"""`Model.integrate_out` for many arms: the same answer, in far less time.

Until the rows' levels are taken out, one arm's coefficients have nothing to do with another's. So
each arm's own blocks are averaged over first, an arm at a time, and only then the levels and the
blocks that arms share. No matrix then has a row for every term of every arm.
"""

from itertools import product

import numpy as np

from experiments.stats.aggregates.arrays import add_diagonal, diagonal, divide
from experiments.stats.aggregates.cells import Floats, Indices

from .blocks import Combinations, Model, Size, integrate_blocks, weighted_residuals

FEWEST_ARMS = 24
# The levels make a matrix over pairs of rows, which a long test with few arms cannot afford.
MOST_ROWS_AN_ARM = 4


def is_quicker(model: Model) -> bool:
    rows, arms = model.cells.count.shape[-2:]
    return arms >= FEWEST_ARMS and rows <= MOST_ROWS_AN_ARM * arms


def integrate_arm_by_arm(model: Model) -> Combinations:
    """Keep the first block, the arms' constant effects. Blocks with parts must come next."""
    shape = model.cells.count.shape
    terms = [np.broadcast_to(one.terms, (*shape, one.terms.shape[-1])) for one in model.blocks]
    ends = np.cumsum([values.shape[-1] for values in terms])
    blocks = list(zip(model.blocks[1:], map(np.arange, ends[:-1], ends[1:]), strict=True))
    own = [(block.sizes, places) for block, places in blocks if block.parts is None]
    shared = [(block, block.parts, places) for block, places in blocks if block.parts is not None]

    sums, levels = _sums(model, np.concatenate(terms, -1))
    steps: list[tuple[Floats, Floats, Floats]] = [(sums, levels, np.zeros(shape[:-2]))]
    for sizes, places in reversed(own):
        steps = [_without_own(*step, places, size) for size in sizes for step in steps]
    sums, levels, gains = (np.stack(values) for values in zip(*steps, strict=True))

    loadings = [(int(place), parts) for _, parts, places in shared for place in places]
    joint = _joint(sums, levels, loadings)
    widths = [(len(places) * parts.shape[1], block.sizes) for block, parts, places in shared]
    found = integrate_blocks(*joint, [*widths, (shape[-2], [Size(1.0, 1)])])
    log_weight, information, score = (
        values.reshape(-1, *values.shape[2:])
        for values in (found.log_weight + gains, found.information, found.score)
    )
    indices = list(product(*(range(len(block.sizes)) for block in model.blocks[1:])))
    return Combinations(np.array(indices, dtype=np.intp), log_weight, information, score)


def _sums(model: Model, terms: Floats) -> tuple[Floats, Floats]:
    """Each arm's terms against its terms, the rows' levels and the outcomes; and the levels
    against the levels and the outcomes.

    Levels are scaled to have an information of one, which is left out here: a prior of size one
    puts it back, and so leaves them free.
    """
    weight, residual = weighted_residuals(model.cells, model.fit)
    by_arm = np.moveaxis(terms, -3, -1)  # (..., arms, terms, rows)
    weighted = by_arm * weight[..., None, :]
    on_levels = divide(weighted, np.sqrt(weight.sum(-2))[..., None, None, :])
    sums = np.concatenate([weighted @ by_arm.mT, on_levels, by_arm @ residual[..., None]], -1)
    rows = weight.shape[-1]
    return sums, np.zeros((*weight.shape[:-2], rows, rows + 1))


def _without_own(
    sums: Floats, levels: Floats, gain: Floats, places: Indices, size: Size
) -> tuple[Floats, Floats, Floats]:
    """The sums that are left once each arm's coefficients of these terms are averaged over."""
    gain = gain + np.log(size.chance)
    if not np.any(size.sd):
        return sums, levels, gain
    terms, sd = sums.shape[-2], np.asarray(size.sd)[..., None, None, None]
    theirs = sd * sums[..., places, :]
    root = np.linalg.cholesky(np.eye(len(places)) + sd * theirs[..., places])
    explained = np.linalg.inv(root) @ theirs
    rest = explained[..., terms:].reshape(*gain.shape, -1, levels.shape[-1])
    of_rest = rest.mT @ rest
    return (
        sums - explained[..., :terms].mT @ explained,
        levels - of_rest[..., :-1, :],
        gain + of_rest[..., -1, -1] / 2 - np.log(diagonal(root)).sum((-2, -1)),
    )


def _joint(
    sums: Floats, levels: Floats, loadings: list[tuple[int, Floats]]
) -> tuple[Floats, Floats]:
    """The information and score of the arms' effects, then the shared coefficients, then levels.

    `loadings` has, for each shared term, its place among the terms and its parts.
    """
    *_, arms, terms, _ = sums.shape
    places = [place for place, parts in loadings for _ in range(parts.shape[1])]
    parts = np.hstack([np.zeros((arms, 0)), *(parts for _, parts in loadings)])

    def columns(place: int) -> Floats:
        row = sums[..., place, :]
        return np.concatenate([row[..., places] * parts, row[..., terms:]], -1)

    of_arms = columns(0)
    of_shared = [parts.T @ columns(place) for place, parts in loadings]
    upper = np.concatenate([of_arms, *of_shared], -2)
    of_levels = np.concatenate([upper[..., arms:, len(places) : -1].mT, levels], -1)
    right = np.concatenate([upper, of_levels], -2)
    among_arms = add_diagonal(np.zeros((arms, arms)), sums[..., 0, 0])
    left = np.concatenate([among_arms, of_arms[..., :-1].mT], -2)
    return np.concatenate([left, right[..., :-1]], -1), right[..., -1]
