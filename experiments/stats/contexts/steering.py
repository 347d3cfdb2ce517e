"""Each context's weights."""

import numpy as np

from experiments.stats.aggregates.arrays import best, divide, only, pick
from experiments.stats.aggregates.cells import Flags, Floats, Indices
from experiments.stats.decision.reviews import Review, safeguard
from experiments.stats.estimation.posteriors import Mixture, Posterior
from experiments.stats.methods import earn

from .findings import Findings
from .verdicts import Ending, toward_one_arm

# Tuned on the benchmark's tuning worlds.
LIKELY = 0.8  # the chance that something matters, from which it is worth showing
SHOWN_AT = 3  # standard errors
FINISHING_PRICE = 0.06  # as a share of what the rule would gain over the test's longest run
PATIENCE = 4  # give up after this many times the units that should have been enough


def context_weights(
    overall: Review, findings: Findings, steering: Findings, ending: Ending, safe: Flags
) -> Floats:
    """`earn`'s weights in each context, or those of `overall` once no rule can pay.

    `findings` are what a verdict may rest on, and `steering` all that is known.
    """
    look = steering.look
    if not look.plan.adaptive or not look.fit.ready or _is_one_arm(overall, findings, steering):
        return np.tile(overall.weights, (len(steering.contexts), 1))
    effects = steering.model.served
    belief, reach = effects.by_context, effects.reach(steering.stake)[:, None]
    parts = Posterior(belief.mean[None], belief.covariance[None])
    exploration = earn.setting(look.plan, "exploration") * reach
    weights = earn.worth_learning(look, Mixture(np.ones((1, len(reach))), parts), exploration)
    leader = best(belief.mean, look.active)
    if _wants_proof(steering) and not findings.gains:
        weights = np.maximum(weights, overall.weights / overall.weights.max())
    if steering.model.chance_any >= LIKELY and not findings.gains:
        weights = np.maximum(weights, _to_finish(steering, leader))
    is_waiting = ending.waiting and findings.gains
    if is_waiting:
        leader = findings.rule.arms(findings.contexts)
    return safeguard(weights, look, leader, np.asarray(is_waiting), ~safe[leader])


def _is_one_arm(overall: Review, findings: Findings, steering: Findings) -> bool:
    if not steering.model.chance_any:
        return True
    return bool(overall.progress) and not findings.gains and toward_one_arm(steering) >= 1


def _to_finish(steering: Findings, leader: Indices) -> Floats:
    """Buy the evidence that a rule lacks: always under `prove`, or else where that is cheap.

    Once each context has its own arm, none is compared with another, and a lasting difference
    could never be told from a novelty. A rule must be shown to beat each single arm. So an arm
    that leads somewhere is tried again in the one group where it trails most, which costs least.
    """
    look, mean = steering.look, steering.model.served.mean
    groups = only(leader, look.fit.arms).T * 1.0  # the contexts that each arm leads in
    share = groups @ steering.share
    lost = (groups * steering.stake) @ (pick(mean, leader)[:, None] - mean)
    gap = divide(lost, share[:, None])
    leads = share >= 1 / (4 * look.fit.arms)
    is_tried = only((gap * leads[:, None]).argmax(0), look.fit.arms).T & leads & (gap > 0)
    if _wants_proof(steering):
        return is_tried[leader] * 1.0
    needed = is_tried * look.fit.variance * divide(SHOWN_AT, gap) ** 2
    rule_gain = look.daily_units * look.plan.max_days * lost.sum(0)[look.active].min()
    if np.vdot(needed, gap) > FINISHING_PRICE * rule_gain:
        return np.zeros(mean.shape)
    after_first_day = steering.cells.count[look.changes.times.age[:, 0] >= 1].sum(0)
    needed *= groups @ after_first_day < PATIENCE * needed
    pace = divide(needed, share[:, None] * look.daily_units * earn.FINISHING_DAYS)
    pace = np.minimum(pace, earn.FINISHING_SHARE) * earn.novelty_gone(look) ** earn.PATIENCE
    return pace[leader]


def _wants_proof(findings: Findings) -> bool:
    return findings.look.plan.method == "prove"
