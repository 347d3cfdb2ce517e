"""Each context's weights."""

import numpy as np

from experiments.stats.aggregates.arrays import best
from experiments.stats.aggregates.cells import Flags, Floats
from experiments.stats.decision.reviews import Review, safeguard
from experiments.stats.estimation.posteriors import Mixture, Posterior
from experiments.stats.methods import earn

from .findings import Findings
from .verdicts import Ending

EXPLORATION = 1.0
DOUBT = 1.0
UNPATIENT=0
LINK=1
AVERAGE=0
from .links import LinkedBlocks
from .effects import ContextModel


def context_weights(
    overall: Review, steering: Findings, findings: Findings, ending: Ending, safe: Flags
) -> Floats:
    """`earn`'s weights in each context, as far as any attribute is likely to matter, and for the
    rest those of one arm for everyone. `steering` is from open windows too."""
    look, model = steering.look, steering.model
    if LINK and look.fit.ready:
        model=ContextModel(model.blocks,model.prior_sd,LinkedBlocks(model.blocks,steering.cells,look.changes.times,model.prior_sd))
    everyone = np.tile(overall.weights, (len(steering.contexts), 1))
    if not look.plan.adaptive or not look.fit.ready or not model.chance_any:
        return everyone
    effects = model.averaged if AVERAGE else model.if_any_matters
    belief = effects.by_context
    exploration = (
        EXPLORATION * earn.setting(look.plan, "exploration") * effects.reach(steering.stake)
    )
    mixture = Mixture(
        np.ones((1, len(everyone))), Posterior(belief.mean[None], belief.covariance[None])
    )
    raw = earn.worth_learning(look, mixture, exploration[:, None] * earn._novelty_gone(look) ** -UNPATIENT)
    leader = best(belief.mean, look.active)
    is_rule_waiting = ending.waiting and findings.has_rule
    if is_rule_waiting:
        leader = findings.rule.arms(findings.contexts)
    own = safeguard(raw, look, leader, np.asarray(is_rule_waiting), ~safe[leader])
    chance = model.chance_any**DOUBT
    return chance * own + (1 - chance) * everyone
