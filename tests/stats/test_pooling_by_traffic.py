"""An arm's lift is the one among all units, though some groups are hardly compared any more."""

from itertools import product

import numpy as np
import pytest

from experiments.stats import Cells, Plan, estimate, personalise, pool_contexts

# A device, and a country that does not matter.
CONTEXTS = np.array(list(product(range(2), range(5))))
IS_PHONE = CONTEXTS[:, :1] == 0
# After the first day, phones get the treatment alone.
COUNT = np.array([np.full((10, 2), 200), *[np.where(IS_PHONE, [0, 400], 200)] * 13])


def cells_of(hits):
    return Cells(COUNT, hits, hits, hits)


@pytest.mark.parametrize("settings", [{"max_days": 14}, {"method": "always_on"}])
def test_a_large_gain_in_a_settled_group_is_not_outvoted_by_a_small_loss_in_an_open_one(settings):
    cells = cells_of(COUNT * np.where(IS_PHONE, [0.10, 0.25], [0.20, 0.199]))
    plan = Plan(practical_difference=0.01, **settings)
    found = personalise(plan, cells, CONTEXTS, 14, np.random.default_rng(0))
    assert estimate(found.pooled).difference[1] == pytest.approx(0.0745, abs=0.005)
    assert found.overall.chance_best[1] > 0.99


def test_its_range_holds_the_lift_among_all_units():
    rng, rates = np.random.default_rng(0), np.where(IS_PHONE, [0.10, 0.20], [0.20, 0.18])
    fits = [
        estimate(pool_contexts(cells_of(rng.binomial(COUNT, rates)), CONTEXTS)) for _ in range(100)
    ]
    errors = [(fit.difference[1] - 0.04) / fit.covariance[1, 1] ** 0.5 for fit in fits]
    assert np.mean(np.abs(errors) < 1.96) >= 0.9


def test_even_lifts_are_weighed_by_their_evidence():
    cells = cells_of(COUNT * np.where(IS_PHONE, [0.10, 0.12], [0.20, 0.22]))
    assert pool_contexts(cells, CONTEXTS).count == pytest.approx(pool_contexts(cells).count)
