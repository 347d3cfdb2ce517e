"""Other contextual bandits, on the same traffic and with the same nightly updates. None stops."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from experiments.stats.aggregates.arrays import divide, normalise, only
from experiments.stats.aggregates.cells import Flags, Floats, Indices
from experiments.stats.simulation.audiences import Audience, Seen, Step

from ..baselines import chance_best

Player = Callable[[Audience, np.random.Generator], Callable[[Seen], Step]]
LEAVES = 12
FEWEST_UNITS = 100
FLOOR = 0.01
# Every split of this many values is tried. Of more, those that sort the values by one arm's mean.
MOST_VALUES = 10


class Split(NamedTuple):
    gain: float
    sides: tuple[Indices, ...]


def tree(audience: Audience, rng: np.random.Generator) -> Callable[[Seen], Step]:
    """GrowthBook's contextual bandit: a greedy squared-error tree, with Thompson in each leaf."""

    def decide(seen: Seen) -> Step:
        cells = seen.cells
        count, total, squares = (
            values.sum(0) for values in (cells.count, cells.total, cells.total_squares)
        )
        leaf_of = _grow(audience.contexts, count, total)
        count, total, squares = (
            only(leaf_of, leaf_of.max() + 1).T @ values for values in (count, total, squares)
        )
        mean = divide(total, count)
        variance = np.where(total > 0, divide(divide(squares, count) - mean**2, count), 1e4)
        weights = np.maximum(chance_best(mean, variance, rng), FLOOR)
        started = (count >= FEWEST_UNITS).all(-1, keepdims=True)
        return Step(normalise(np.where(started, weights, 1))[leaf_of])

    return decide


def _grow(contexts: Indices, count: Floats, total: Floats) -> Indices:
    """Each context's leaf."""
    leaf_of = np.zeros(len(contexts), np.intp)
    splits = [_best_split(contexts, count, total, np.arange(len(contexts)))]
    while len(splits) < LEAVES:
        leaf = int(np.argmax([split.gain for split in splits]))
        if splits[leaf].gain <= 0:
            break
        stays, leaves = splits[leaf].sides
        leaf_of[leaves] = len(splits)
        splits[leaf] = _best_split(contexts, count, total, stays)
        splits.append(_best_split(contexts, count, total, leaves))
    return leaf_of


def _best_split(contexts: Indices, count: Floats, total: Floats, members: Indices) -> Split:
    def explained(values: Floats) -> Floats:
        return divide((values @ by_value[1]) ** 2, values @ by_value[0]).sum(-1)

    found = Split(0.0, ())
    for codes in contexts[members].T:
        has_value = np.unique(codes)[:, None] == codes
        if len(has_value) < 2:
            continue
        by_value = has_value @ count[members], has_value @ total[members]
        sides = _sides(divide(by_value[1], by_value[0])) * 1.0
        gain = explained(sides) + explained(1 - sides) - explained(np.ones(len(has_value)))
        if gain.max() > found.gain:
            side = sides[gain.argmax()] @ has_value > 0
            found = Split(gain.max(), (members[side], members[~side]))
    return found


def _sides(means: Floats) -> Flags:
    """The sets of values to try splitting off: (sets, values)."""
    values = len(means)
    if values <= MOST_VALUES:
        return (np.arange(1, 2 ** (values - 1))[:, None] >> np.arange(values)) & 1 > 0
    rank = means.argsort(0).argsort(0).T
    return (rank[:, None] < np.arange(1, values)[:, None]).reshape(-1, values)


def linear(is_thompson: bool, width: float, ridge: float) -> Player:
    """LinTS or LinUCB: a ridge regression for each arm on one-hot values, given the noise."""

    def start(audience: Audience, rng: np.random.Generator) -> Callable[[Seen], Step]:
        one_hot = [only(codes, codes.max() + 1) for codes in audience.contexts.T]
        terms = np.hstack([np.ones((len(audience.contexts), 1)), *one_hot])
        penalty = np.diag([1] + [ridge] * (terms.shape[1] - 1))

        def decide(seen: Seen) -> Step:
            count, total = seen.cells.count.sum(0), seen.cells.total.sum(0)
            noise = seen.cells.total_squares.sum() / count.sum() - (total.sum() / count.sum()) ** 2
            inverse = np.linalg.inv((terms.T * count.T[:, None]) @ terms + penalty)
            mean = terms @ np.matvec(inverse, total.T @ terms).T
            variance = width**2 * noise * np.vecdot(terms @ inverse, terms).T
            if is_thompson:
                return Step(chance_best(mean, variance, rng))
            return Step(only((mean + np.sqrt(variance)).argmax(-1), mean.shape[-1]) * 1.0)

        return decide

    return start


def vowpal_wabbit(options: str) -> Player:
    """The real program. Each night it learns from the day's units, one at a time and shuffled."""
    import vowpalwabbit

    def start(audience: Audience, rng: np.random.Generator) -> Callable[[Seen], Step]:
        shape = audience.traffic.truth.shape
        learner = vowpalwabbit.Workspace(f"--cb_explore_adf -q UA --quiet {options}")
        shared = [
            "shared |U " + " ".join(f"{index}={code}" for index, code in enumerate(codes))
            for codes in audience.contexts
        ]
        weights = np.full(shape, 1 / shape[1])

        def lines(context: int, served: int = -1, outcome: float = 0) -> list[str]:
            label = f"0:{-outcome}:{weights[context, served]} "
            arms = (f"{label if arm == served else ''}|A {arm=}" for arm in range(shape[1]))
            return [shared[context], *arms]

        def decide(seen: Seen) -> Step:
            today = seen.cells[-1]
            units = np.stack([today.count - today.nonzero, today.nonzero], -1).astype(int)
            examples = {
                kind: learner.parse(lines(*map(int, np.unravel_index(kind, units.shape))))
                for kind in np.flatnonzero(units).tolist()
            }
            for kind in rng.permutation(np.repeat(np.arange(units.size), units.ravel())).tolist():
                learner.learn(examples[kind])
            for example in examples.values():
                learner.finish_example(example)
            weights[:] = normalise(np.array([learner.predict(lines(at)) for at in range(shape[0])]))
            return Step(weights.copy())

        return decide

    return start
