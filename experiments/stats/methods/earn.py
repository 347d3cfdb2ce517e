"""Lose as little as possible while finding the arm to ship."""

import math

import numpy as np

from experiments.stats.aggregates.arrays import best, divide, only, pick
from experiments.stats.aggregates.cells import Floats
from experiments.stats.estimation.evidence import evidence_not_behind
from experiments.stats.estimation.levels import linked_posterior
from experiments.stats.parameters import Parameter

from .common.looks import Look
from .common.method import FLOOR, Choice, Method

# Tuned on the cost benchmark's reference scenarios.
BREAK_EVEN = 5.5  # the worth over the price at which the rivals together match the leader
SHARPNESS = 1.5
AFTERWARDS = 0.35  # the days after the test that count, as a share of its own
LONGEST_HORIZON = 365
WITHIN_REACH = 0.5  # of the evidence that a stop needs
AIM = 1.1  # a little past the bar, since the evidence moves as it arrives
FINISHING_SHARE = 0.2

# E[max(Z - z, 0)] for a standard normal Z, as a table, since NumPy has no error function.
_Z = np.linspace(0, 8, 401)
_LOG_UPSIDE = np.log(
    [math.exp(-z * z / 2) / math.sqrt(math.tau) - z * math.erfc(z / math.sqrt(2)) / 2 for z in _Z]
)


def weigh(look: Look) -> Floats:
    """Each arm's traffic, as a share of the leader's."""
    return np.maximum(_to_learn(look), _to_finish(look))


def choose(look: Look) -> Choice:
    """Stop when shipping the leader risks little, and no rival is a practical difference ahead."""
    plan, leader = look.plan, look.contest.leader
    accepted = plan.parameter("loss_threshold") * plan.practical_difference
    loss = pick(look.contest.expected_loss, leader)
    return Choice(
        leader, np.minimum(accepted / np.maximum(loss, accepted), _evidence(look).min(-1))
    )


def _to_learn(look: Look) -> Floats:
    """Give a rival traffic while learning about it is worth more than it costs.

    The worth is what the units still to come would gain if it turned out better than the leader.
    The price is its gap, paid on as many units as would double what is known about that gap.
    Serving arms by their chance of being best ignores both, and explores too long.
    """
    plan, fit = look.plan, look.fit
    sign = 1 if plan.higher_is_better else -1
    belief = linked_posterior(fit, look.closed, sign, look.days, look.prior_sd)
    leader = best(belief.mean, look.active)
    sd = belief.against(leader)
    z = np.maximum(divide(pick(belief.mean, leader)[..., None] - belief.mean, sd), 1e-9)

    days_left = np.maximum(plan.max_days - look.days, 0) + AFTERWARDS * plan.max_days
    units_left = look.daily_units * np.minimum(days_left, LONGEST_HORIZON)
    worth = units_left[..., None] * sd * np.exp(np.interp(z, _Z, _LOG_UPSIDE))
    price = z * divide(fit.pooled_variance[..., None], sd)
    ratio = plan.parameter("exploration") * divide(worth, price) / BREAK_EVEN
    odds = ratio**SHARPNESS / _rivals(look)
    return np.where(only(leader, fit.arms), 1, odds / (1 + odds))


def _to_finish(look: Look) -> Floats:
    """Once a stop is within reach, buy the evidence that it lacks.

    Learning alone would starve a clear loser just short of the bar, and leave the test open.
    """
    fit, evidence = look.fit, _evidence(look)
    wanted = (evidence < 1) & (evidence.min(-1, keepdims=True) >= WITHIN_REACH)
    known = fit.variance * fit.against(look.contest.leader)[1]
    missing = known * (AIM / np.maximum(evidence, WITHIN_REACH) - 1)
    share = divide(missing, look.daily_units[..., None])
    return wanted * np.minimum(share, FINISHING_SHARE / _rivals(look))


def _evidence(look: Look) -> Floats:
    plan, leader = look.plan, look.contest.leader
    evidence = evidence_not_behind(look.fit, leader, plan.practical_difference, plan.alpha)
    return np.where(look.active & ~only(leader, look.fit.arms), evidence, 1)


def _rivals(look: Look) -> Floats:
    return np.maximum(look.active.sum(-1, keepdims=True) - 1, 1)


METHOD = Method(
    label="Earn",
    summary="Loses the least while it learns, and stops when shipping the leader risks little.",
    position=1,
    parameters={
        "loss_threshold": Parameter(
            "Accepted loss",
            0.04,
            1e-4,
            1,
            "Stop when the leader's expected loss is under this share of the practical difference.",
        ),
        "exploration": Parameter(
            "Exploration",
            1,
            0.1,
            100,
            "Above 1, trailing arms get more traffic: a dearer test and a surer choice.",
        ),
        "floor": FLOOR,
    },
    weigh=weigh,
    choose=choose,
)
