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
EXPLORATION = 1.0
LIKELY = 0.9  # the chance that something matters, from which it is worth showing
SHOWN_AT = 3.5  # standard errors
FINISHING_PRICE = 1.0  # in days of the rule's gain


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
    exploration = EXPLORATION * earn.setting(look.plan, "exploration") * reach
    weights = earn.worth_learning(look, Mixture(np.ones((1, len(reach))), parts), exploration)
    leader = best(belief.mean, look.active)
    if steering.model.chance_any >= LIKELY and findings.look.fit.ready and not findings.gains:
        weights = np.maximum(weights, _to_finish(findings, steering, leader, reach))
    is_waiting = ending.waiting and findings.gains
    if is_waiting:
        leader = findings.rule.arms(findings.contexts)
    return safeguard(weights, look, leader, np.asarray(is_waiting), ~safe[leader])


def _is_one_arm(overall: Review, findings: Findings, steering: Findings) -> bool:
    if not steering.model.chance_any:
        return True
    return bool(overall.progress) and not findings.gains and toward_one_arm(steering) >= 1


def _to_finish(findings: Findings, steering: Findings, leader: Indices, reach: Floats) -> Floats:
    """Buy the evidence that a rule lacks, where that is cheap beside what the rule gains.

    Once each context has its own arm, none is compared with another, and nothing would be shown.
    So each context gives some units to the arms that lead elsewhere.
    """
    look, mean = steering.look, steering.model.served.mean
    gap = pick(mean, leader)[:, None] - mean
    losses = np.where(look.active, steering.stake @ gap, np.inf)
    sd = findings.model.cautious.by_context.against(leader)
    missing = look.fit.variance * (divide(SHOWN_AT, gap) ** 2 - divide(1, sd**2))
    is_cheap = missing * gap <= FINISHING_PRICE * look.daily_units * losses.min()
    leads = steering.share @ only(leader, len(losses)) >= 1 / (4 * len(losses))
    share = divide(missing, reach * look.daily_units * earn.FINISHING_DAYS)
    return np.clip(share, 0, earn.FINISHING_SHARE / max(leads.sum() - 1, 1)) * (is_cheap & leads)
