"""Blocks against the textbook formulas for a Gaussian linear model, written out in full."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats

from experiments.stats import estimate
from experiments.stats.estimation.blocks import Block, Model, Size, chances_from, constant_block
from tests.stats.made_up import at_rates, conversions


def dense(cells, fit, blocks, sizes):
    """The cells' means with row levels projected out: (values, noise, design, prior variances)."""
    rows, arms = cells.count.shape
    columns, variances = [], []
    for block, size in zip(blocks, sizes, strict=True):
        parts = np.eye(arms) if block.parts is None else block.parts
        terms = np.broadcast_to(block.terms, (rows, arms, block.terms.shape[-1]))
        columns.append(np.einsum("tkf,kp->tkfp", terms, parts).reshape(rows * arms, -1))
        variances += [block.sizes[size].sd ** 2] * columns[-1].shape[1]
    seen = cells.count.ravel() > 0
    contrasts = linalg.null_space(np.kron(np.eye(rows), np.ones(arms))[:, seen]).T
    count = cells.count.ravel()[seen]
    noise = contrasts * (np.tile(fit.variance, rows)[seen] / count) @ contrasts.T
    values = contrasts @ (cells.total.ravel()[seen] / count)
    return values, noise, contrasts @ np.hstack(columns)[seen], np.array(variances)


@given(seed=st.integers(0, 2**32))
def test_chances_and_effects_are_those_of_the_full_linear_model(seed):
    rng = np.random.default_rng(seed)
    rows, arms = rng.integers(2, 7), rng.integers(2, 5)
    count = rng.choice([0, 300, 300, 5000], (rows, arms))
    count[0] = 1000
    cells = conversions(count, rng.binomial(count, rng.uniform(0.1, 0.2, (rows, arms))))
    fit = estimate(cells)
    sizes = [Size(0, 0.5), Size(0.01, 0.3), Size(0.05, 0.2)]
    blocks = [
        constant_block([Size(0.03, 1)]),
        Block(rng.normal(size=(rows, arms, 2)), sizes),
        Block(rng.normal(size=(rows, 1, 3)), sizes, parts=rng.normal(size=(arms, 2))),
    ]
    model = Model(cells, fit, blocks)
    found = model.integrate_out()

    expected = []
    for combination in product([0], range(3), range(3)):
        values, noise, design, variances = dense(cells, fit, blocks, combination)
        covariance = noise + design * variances @ design.T
        prior = np.log(sizes[combination[1]].chance * sizes[combination[2]].chance)
        expected.append(prior + stats.multivariate_normal(cov=covariance).logpdf(values))
    assert found.sizes.tolist() == list(map(list, product([0], range(3), range(3))))
    assert chances_from(found.log_weight) == pytest.approx(chances_from(np.array(expected)))

    gain = variances[:arms, None] * design.T[:arms] @ np.linalg.inv(covariance)
    own = model.effects((0, 2, 2), [np.ones((1, 1, 1)), np.zeros((1, 1, 2)), np.zeros((1, 1, 3))])
    assert own.mean[0] == pytest.approx(gain @ values)
    left = (np.eye(arms) - gain @ design[:, :arms]) * variances[:arms]
    assert own.covariance[0] == pytest.approx(left)


def test_with_every_block_off_the_information_and_score_are_the_plain_estimates():
    cells = at_rates([[900, 500, 0], [100, 700, 4000]], [0.05, 0.06, 0.07])
    fit = estimate(cells)
    blocks = [constant_block([Size(1, 1)]), Block(np.ones((2, 1, 1)), [Size(0, 1)])]
    found = Model(cells, fit, blocks).integrate_out(keep=1)
    assert found.information[0] == pytest.approx(fit.information)
    assert found.score[0] == pytest.approx(fit.score)


@pytest.mark.parametrize(("on_phones", "is_on"), [(0.06, False), (0.04, True)])
def test_a_block_is_on_only_where_the_data_need_it(on_phones, is_on):
    cells = at_rates([[40_000] * 2] * 2, np.array([[0.05, 0.06], [0.05, on_phones]]))
    device = Block(np.eye(2)[:, None], [Size(0, 0.5), Size(0.01, 0.5)])
    model = Model(cells, estimate(cells), [constant_block([Size(0.02, 1)]), device])
    assert (chances_from(model.integrate_out().log_weight)[1] > 0.5) == is_on
    effects = model.effects((0, int(is_on)), [np.ones((1, 1, 1)), device.terms]).mean
    assert np.diff(effects).ravel() == pytest.approx([0.01, on_phones - 0.05], abs=0.001)


def test_an_arm_that_was_never_served_is_known_by_its_parts():
    cells = at_rates([[50_000, 50_000, 50_000, 0]], [0.05, 0.06, 0.07, 0])
    options = np.array([[1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0], [0, 1, 0, 1.0]])
    model = Model(cells, estimate(cells), [constant_block([Size(0.05, 1)], parts=options)])
    (effects,) = model.effects((0,), [np.ones((1, 1, 1))]).mean
    assert effects[3] - effects[0] == pytest.approx(0.03, abs=0.001)
