"""A small share of `benchmarks.kind_errors`, with bounds that so few runs can bear."""

import pytest

from benchmarks.kind_errors import play
from benchmarks.kind_worlds import WORLDS


@pytest.mark.parametrize(("name", "size"), [("between two modes", 1200), ("net sum", 3)])
def test_equal_arms_under_moving_weights_seldom_give_a_winner(name, size):
    (world,) = (one for one in WORLDS if name in one.name)
    played = play(world, "earn", 0.0, size, runs=12)
    assert played.winners <= 1 / 12
    assert played.covered >= 0.85
