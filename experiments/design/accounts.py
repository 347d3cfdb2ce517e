"""What cannot go with randomising by account."""

from django.core.exceptions import ValidationError

from experiments.models import Experiment
from experiments.wording import quoted


def check_accounts(experiment: Experiment) -> None:
    name = experiment.randomise_by
    if name and (reason := _why_not_by_account(experiment)):
        raise ValidationError({"randomise_by": reason})
    if name and name in experiment.segment_by:
        raise ValidationError(
            {"segment_by": f"Each {quoted(name)} is in one arm, so it has nothing to compare."}
        )
    if experiment.group and experiment.status != Experiment.Status.CONCLUDED:
        unfinished = experiment.group.experiments.exclude(status=Experiment.Status.CONCLUDED)
        if other := unfinished.exclude(randomise_by=name).first():
            drawn = f"by {quoted(other.randomise_by)}" if other.randomise_by else "unit by unit"
            raise ValidationError(
                {
                    "group": f"{other} is randomised {drawn}, so this group could not keep the two "
                    "apart. Randomise both alike, or use another group."
                }
            )


def _why_not_by_account(experiment: Experiment) -> str | None:
    if experiment.randomise_by != experiment.randomise_by.strip():
        return "Give the attribute's name with no spaces around it."
    if experiment.is_pool:
        return (
            "A pool deals out its members afresh. To deal out accounts, list them as its members."
        )
    if experiment.personalise_by:
        return (
            "Personalising would give colleagues different arms. To personalise for whole "
            "accounts, send the account's id as the unit."
        )
    if experiment.method == "always_on":
        return "An account keeps its arm for good, so traffic could not follow a changing best arm."
    return None
