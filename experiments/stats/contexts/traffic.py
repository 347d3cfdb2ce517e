"""From lifts where arms happened to be compared, to lifts among all units.

Once a group has found its arm, it is hardly compared any more. An estimate that weighs contexts by
their evidence then speaks only of the groups where the arms are close, and can have the wrong sign.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from experiments.stats.aggregates.arrays import normalise
from experiments.stats.aggregates.cells import Floats, Indices

# How far a group's effects may lie from those of all, in standard deviations of one outcome.
SPREADS = (0.02, 0.05, 0.12, 0.3, 0.8, 2.0)
# The log of the Bayes factor at which one more attribute divides the groups.
CLEAR = 2.0


class Unevenness(NamedTuple):
    shift: Floats  # (arms,): from the effects that were fitted to all, to their traffic's mean
    excess: Floats  # (contexts, arms): each effect, less that mean
    covariance: Floats  # (arms, arms), of those means
    log_evidence: float


@dataclass(frozen=True)
class Evidence:
    """Each context's, about how its effects differ from the ones that were fitted to all."""

    information: Floats  # (contexts, arms, arms)
    score: Floats  # (contexts, arms)
    units: Floats  # (contexts,)
    sd: float  # of one outcome

    def by(self, groups: Indices) -> "Evidence":
        members = groups == np.arange(groups.max() + 1)[:, None]
        sums = (np.tensordot(members, one, 1) for one in (self.information, self.score, self.units))
        information, score, units = sums
        return Evidence(information, score, units, self.sd)


def find_unevenness(evidence: Evidence, contexts: Indices) -> Unevenness | None:
    """Divide by one attribute after another, while that clearly explains the effects better."""
    found, groups = None, np.zeros(len(contexts), np.intp)
    left = [codes - codes.min() for codes in contexts.T if np.ptp(codes)]
    to_beat = _fit(evidence.by(groups), 0.0).log_evidence
    while left:
        divided = [np.unique(groups * (c.max() + 1) + c, return_inverse=True)[1] for c in left]
        fits = [_likeliest(evidence, finer) for finer in divided]
        best = int(np.argmax([fit.log_evidence for fit in fits]))
        if fits[best].log_evidence < to_beat + CLEAR:
            break
        found, groups, to_beat = fits[best], divided[best], fits[best].log_evidence
        del left[best]
    return found


def _likeliest(evidence: Evidence, groups: Indices) -> Unevenness:
    summed = evidence.by(groups)
    fits = (_fit(summed, spread * evidence.sd) for spread in SPREADS)
    likeliest = max(fits, key=lambda fit: fit.log_evidence)
    return likeliest._replace(excess=likeliest.excess[groups])


def _fit(evidence: Evidence, spread: float) -> Unevenness:
    """Each group's effects are normal about a common mean, of which little is assumed."""
    information, score, share = evidence.information, evidence.score, normalise(evidence.units)
    identity = np.eye(score.shape[1])
    kept = np.linalg.inv(identity + spread**2 * information)  # of the mean, in a group's effects
    own = spread**2 * np.matvec(kept, score)
    about_mean = (kept @ information).sum(0) + identity / (SPREADS[-1] * evidence.sd) ** 2
    mean_score = np.matvec(kept, score).sum(0)
    mean = np.linalg.solve(about_mean, mean_score)
    effects, reach = own + kept @ mean, np.tensordot(share, kept, 1)
    covariance = spread**2 * np.tensordot(share**2, kept, 1)
    covariance += reach @ np.linalg.solve(about_mean, reach)
    fitness = (own * score).sum() + mean @ mean_score
    complexity = np.linalg.slogdet(about_mean)[1] - np.linalg.slogdet(kept)[1].sum()
    shift = share @ effects
    return Unevenness(shift, effects - shift, covariance, (fitness - complexity) / 2)
