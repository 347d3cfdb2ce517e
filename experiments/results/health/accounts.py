"""Checks on experiments that are randomised by account."""

from collections.abc import Iterator

from experiments.metrics.account_measurements import AccountMeasurement
from experiments.stats import estimate
from experiments.stats.results import HealthProblem

from .checkup import Checkup

DOMINANT_SHARE, ENOUGH_TO_TELL = 0.25, 20
# A fade must be this many standard errors, and take at least this share of the lift with it.
FADE_ERRORS, FADED_SHARE = 2.5, 0.5


def dominant_account(checkup: Checkup) -> Iterator[HealthProblem]:
    primary = checkup.primary
    if not isinstance(primary, AccountMeasurement) or primary.accounts.sum() < ENOUGH_TO_TELL:
        return
    if primary.largest_share >= DOMINANT_SHARE:
        yield HealthProblem(
            check="dominant_account",
            title="One account has many of the users",
            text=f"The largest account has {primary.largest_share:.0%} of all users, so its arm's "
            "result is largely that account's. The intervals allow for this, and are wide. If it "
            "is your own company, or a stand-in for users who have none, leave it out of the next "
            "test by targeting.",
            serious=False,
            extent={"share": primary.largest_share},
        )


def fading_lift(checkup: Checkup) -> Iterator[HealthProblem]:
    """It is looked for only in an arm that would ship, so that nightly looks do not add up."""
    primary = checkup.primary
    if not isinstance(primary, AccountMeasurement) or not checkup.would_ship:
        return
    sign, arm = 1 if primary.metric.higher_is_better else -1, primary.arms[checkup.chosen]
    gain = sign * estimate(primary.closed.cells).difference[arm.index]
    fade = primary.fade(arm.index)
    if fade is None or gain <= 0 or sign * fade.change <= FADE_ERRORS * fade.error:
        return
    at_first = gain + fade.later_share * sign * fade.change
    lost = sign * fade.change / at_first
    if lost >= FADED_SHARE:
        left = f"only about {1 - lost:.0%} of it" if lost < 0.95 else "none of it"
        yield HealthProblem(
            check="fading_lift",
            title="The lift is fading",
            text=f"{arm} gained most from the users who came first. Their colleagues who came "
            f"later show {left}. Most likely it is a novelty, and the lift shown, which is over "
            "the whole test, will not last. Dismiss this to let the verdict stand.",
            serious=True,
            extent={f"{arm.key} lost": float(lost)},
        )
