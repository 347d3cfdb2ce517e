"""A `Personalisation` laid out for templates/results/personalisation.html, and for reports."""

from typing import Any

from experiments.results import display
from experiments.stats.results import AttributeResult, GroupResult, Results

from .words import describe_gain


def personalisation_card(results: Results) -> dict[str, Any] | None:
    if (found := results.personalisation) is None:
        return None
    return {
        "text": found.text,
        "gain": gain_sentence(results),
        "is_quantile": bool(results.metric and results.metric.quantile),
        "groups": [_group_row(group, results) for group in found.groups],
        "attributes": [_attribute_row(one) for one in found.attributes],
    }


def personalisation_lines(results: Results) -> list[str]:
    """For a report, under the headline. There are none unless it is personalised."""
    if (found := results.personalisation) is None:
        return []
    return [
        f"{found.text} {gain_sentence(results)}".strip(),
        "Arms get different kinds of units, so compare their lifts, and not their averages.",
    ]


def gain_sentence(results: Results) -> str:
    gain = results.personalisation and results.personalisation.gain
    if not gain:
        return ""
    name = next(arm.name for arm in results.arms if arm.key == gain.arm)
    against = f"Against serving {name} to everyone, which is the best single arm"
    if gain.is_proved:
        return f"{against}, this rule gains {describe_gain(gain)}."
    return f"{against}, no gain is proved: the estimate is {describe_gain(gain)}."


def _group_row(group: GroupResult, results: Results) -> dict[str, Any]:
    index = next(index for index, arm in enumerate(results.arms) if arm.key == group.arm)
    interval = group.relative_lift_interval or ()
    return {
        "group": group,
        "arm": results.arms[index],
        "colour": display.arm_colour(index),
        "lift": display.percent(group.relative_lift, signed=True) if index else "Control",
        "interval": " to ".join(display.percent(end, signed=True) for end in interval),
    }


def _attribute_row(attribute: AttributeResult) -> dict[str, Any]:
    return {
        "attribute": attribute,
        "name": " together with ".join(attribute.names),
        "is_pair": len(attribute.names) > 1,
    }
