"""Lose as little as possible while finding the arm to ship."""

import numpy as np

from experiments.stats.aggregates.arrays import best, divide, only, pick
from experiments.stats.aggregates.cells import Flags, Floats
from experiments.stats.estimation.changes import HALF_LIVES, NOVELTY
from experiments.stats.estimation.evidence import evidence_not_behind
from experiments.stats.estimation.levels import linked_posterior
from experiments.stats.estimation.posteriors import Mixture, Posterior, expected_excess
from experiments.stats.parameters import Parameter

from .common.looks import Look
from .common.method import FLOOR, Choice, Method
from .common.settings import Settings

# Tuned on the cost benchmark's reference scenarios, and the tuning scenarios of changing effects.
BREAK_EVEN = 8.5  # the worth over the price at which the rivals together match the leader
SHARPNESS = 2
AFTERWARDS = 0.35  # the days after the test that count, as a share of its own
LONGEST_HORIZON = 365
WITHIN_REACH = 0.1  # of the evidence that a stop needs
AIM = 1.1  # a little past the bar, since the evidence moves as it arrives
FINISHING_SHARE = 0.5
FINISHING_DAYS = 5  # evidence from one day alone could be that weekday's
CAUTIOUS_BAR = 0.65  # the share of a stop's log evidence that must stand with no block off
PATIENCE = 3  # learning is worth the share of novelty that has gone, to this power
LONGEST_WAIT = 1 / 14  # the most of the test's days that novelty is taken to need to halve
SHARED_WORTH = 1.5  # with factors, what is learned of an arm also serves its relatives
CLEARING_ERRORS = 3  # about the standard errors at which a rival is cleared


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


def setting(plan: Settings, name: str) -> float:
    """One of this method's parameters, which is its default under any other method."""
    return plan.parameter(name) if plan.method == "earn" else METHOD.parameters[name].default or 0.0


def _to_learn(look: Look) -> Floats:
    exploration = look.plan.parameter("exploration")
    if look.plan.parts is not None:
        exploration *= SHARED_WORTH
    return worth_learning(look, _steering_belief(look), exploration)


def worth_learning(look: Look, belief: Mixture, exploration: Floats | float) -> Floats:
    """Give a rival traffic while learning about it is worth more than it costs.

    The worth is what the units still to come would gain if it turned out better than the leader.
    The price is its gap, paid on as many units as would double what is known about that gap.
    Serving arms by their chance of being best ignores both, and explores too long.
    """
    plan, fit = look.plan, look.fit
    leader = best(belief.mean, look.active)
    gap = np.maximum(pick(belief.mean, leader)[..., None] - belief.mean, 0)
    # The worth and the price are found for each part of the belief.
    parts, leaders = belief.parts, np.broadcast_to(leader, belief.chances.shape)
    sd = parts.against(leaders)
    z = divide(pick(parts.mean, leaders)[..., None] - parts.mean, sd)
    upside = expected_excess(z)

    days_left = np.maximum(plan.max_days - look.days, 0) + AFTERWARDS * plan.max_days
    units_left = look.daily_units * np.minimum(days_left, LONGEST_HORIZON)
    worth = units_left[..., None] * sd * upside * novelty_gone(look) ** PATIENCE
    price = np.maximum(gap, 1e-9 * sd) * divide(fit.pooled_variance[..., None], sd**2)
    ratio = exploration * divide(worth, price) / BREAK_EVEN
    odds = ratio**SHARPNESS / _rivals(look)
    return np.where(only(leader, fit.arms), 1, belief.average(odds / (1 + odds)))


def _steering_belief(look: Look) -> Mixture:
    """The lasting effects. In the part where they are steady, the periods' levels count too."""
    higher, lasting = look.plan.higher_is_better, look.lasting
    fit, sign = lasting.model.fit.facing(higher), 1 if higher else -1
    steady = linked_posterior(fit, look.closed, sign, look.days, look.prior_sd, lasting.prior)
    belief = lasting.belief
    mean = np.concatenate([steady.mean[None], belief.parts.mean[1:]])
    covariance = np.concatenate([steady.covariance[None], belief.parts.covariance[1:]])
    return Mixture(belief.chances, Posterior(mean, covariance))


def novelty_gone(look: Look) -> Floats:
    """A new arm's units say little about what lasts, so learning about it is cheaper later."""
    if NOVELTY not in look.lasting.sizes:
        return np.ones(look.arm_days.shape)
    half_life = min(HALF_LIVES.max(), LONGEST_WAIT * look.plan.max_days)
    return 1 - 0.5 ** (look.arm_days / half_life)


def _to_finish(look: Look) -> Floats:
    """Once a stop is within reach, buy the evidence that it lacks.

    Learning alone would starve a clear loser just short of the bar, and leave the test open.
    """
    evidence = _evidence(look)
    known = look.fit.variance * look.lasting.cautious.against(look.contest.leader)[1]
    missing = known * (AIM / np.maximum(evidence, WITHIN_REACH) - 1)
    is_near = evidence >= WITHIN_REACH
    if look.plan.parts is not None and (is_sure := _is_sure_of_leader(look)).any():
        foreseen = np.maximum(_units_to_clear(look) - known, known * (AIM - 1))
        missing = np.where(is_sure & ~is_near, foreseen, missing)
        is_near |= is_sure
    share_days = (evidence < 1) * divide(missing, look.daily_units[..., None])
    most = FINISHING_SHARE / _rivals(look)
    in_time = share_days <= most * (look.plan.max_days - look.days)[..., None]
    within_reach = (in_time & is_near).all(-1, keepdims=True)
    return within_reach * np.minimum(share_days / FINISHING_DAYS, most)


def _is_sure_of_leader(look: Look) -> Flags:
    """Whether all that a stop lacks is each rival's own evidence: (..., 1)."""
    accepted = look.plan.parameter("loss_threshold") * look.plan.practical_difference
    return pick(look.contest.expected_loss, look.contest.leader)[..., None] <= accepted


def _units_to_clear(look: Look) -> Floats:
    """For a rival that was starved on its relatives' word, and has too few units to go by."""
    mean = look.lasting.belief.mean
    margin = pick(mean, look.contest.leader)[..., None] - mean + look.plan.practical_difference
    return look.fit.variance * divide(CLEARING_ERRORS, margin) ** 2


def _evidence(look: Look) -> Floats:
    """Toward refuting that the leader trails each rival: 1 or more is enough.

    It must pass on the changes that have shown, and go most of the way if any may be hidden.
    """
    plan, leader, lasting = look.plan, look.contest.leader, look.lasting
    likeliest, cautious = (
        evidence_not_behind(fit, leader, plan.practical_difference, plan.alpha)
        for fit in (lasting.likeliest, lasting.cautious)
    )
    evidence = np.minimum(likeliest, cautious / CAUTIOUS_BAR)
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
