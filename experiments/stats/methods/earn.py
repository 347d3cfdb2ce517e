"""Lose as little as possible while finding the arm to ship."""

import numpy as np

from ..arrays import pick
from ..cells import Floats
from ..looks import Look
from ..parameters import Parameter
from .base import FLOOR, Choice, Method


def weigh(look: Look) -> Floats:
    return look.contest.chance_best


def choose(look: Look) -> Choice:
    leader = look.contest.leader
    accepted = look.plan.parameter("loss_threshold") * look.plan.practical_difference
    loss = pick(look.contest.expected_loss, leader)
    return Choice(leader, np.sqrt(accepted / np.maximum(loss, accepted)))


METHOD = Method(
    label="Earn",
    summary="Loses the least while it learns, and stops when shipping the leader risks little.",
    position=1,
    parameters={
        "loss_threshold": Parameter(
            "Accepted loss",
            0.01,
            1e-4,
            1,
            "Stop when the leader's expected loss is under this share of the practical difference.",
        ),
        "floor": FLOOR,
    },
    weigh=weigh,
    choose=choose,
)
