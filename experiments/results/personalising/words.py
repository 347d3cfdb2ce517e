"""What was found about contexts, as conditions that can be served and as sentences."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.utils.text import capfirst

from experiments.results import display
from experiments.stats.results import AttributeResult, Personalisation, RuleGain
from experiments.wording import in_words, printable
from manyarm_rules.contexts import Coding

# From this chance on, an attribute is not said to be of no matter.
LIKELY = 0.75


def conditions_for(
    codings: Sequence[Coding], codes: Mapping[int, Sequence[int]]
) -> dict[str, Any] | None:
    """`codes` gives some attributes' values, or an unbroken run of their bands, counted from 0."""
    conditions = [
        condition
        for index, chosen in sorted(codes.items())
        for condition in _conditions_on(codings[index], chosen)
    ]
    return {"match": "all", "conditions": conditions} if conditions else None


def _conditions_on(coding: Coding, chosen: Sequence[int]) -> list[dict[str, Any]]:
    def condition(operator: str, value: object) -> dict[str, Any]:
        return {"attribute": coding["name"], "operator": operator, "value": value}

    cuts = coding["cuts"]
    if not cuts:
        return [condition("in", sorted(coding["values"][code] for code in chosen))]
    bounds = []
    if min(chosen) > 0:
        bounds.append(condition("gte", cuts[min(chosen) - 1]))
    if max(chosen) < len(cuts):
        bounds.append(condition("lt", cuts[max(chosen)]))
    any_number = [condition("lt", cuts[0]), condition("gte", cuts[0])]
    return bounds or [{"match": "any", "conditions": any_number}]


def say_what_matters(attributes: Sequence[AttributeResult], *, is_final: bool) -> str:
    """Such as: Device matters; country does not."""
    shown: list[str] = []
    so_far: list[str] = []
    likely: list[str] = []
    others: list[str] = []
    for one in attributes:
        if len(one.names) > 1 or not one.told_apart:
            continue
        if one.matters or one.differs:
            kind = shown if one.matters else so_far
        else:
            kind = likely if one.chance >= LIKELY else others
        kind.append(printable(one.names[0]))
    if not (shown or so_far or likely or others):
        return "No attribute divides the units yet, so all get the same weights."
    if not (shown or so_far or likely):
        names = in_words(others, "or")
        if is_final:
            return f"No difference by {names} was found, so one arm suits everyone."
        return f"No difference by {names} has been shown so far."
    parts = []
    if shown:
        parts.append(f"{in_words(shown)} matter{'s' * (len(shown) == 1)}")
    if so_far:
        matter = f"{in_words(so_far)} matter{'s' * (len(so_far) == 1)}"
        parts.append(f"{matter} so far, but that is not{' yet' * (not is_final)} shown to last")
    if likely:
        parts.append(
            f"{in_words(likely)} may matter, but that is not shown{' yet' * (not is_final)}"
        )
    if others:
        does_not = f"{in_words(others)} do{'es' * (len(others) == 1)} not"
        parts.append(does_not if is_final or so_far else f"so far, {does_not}")
    pairs = [
        " How {} matters depends on {}.".format(*map(printable, one.names))
        for one in attributes
        if len(one.names) == 2 and one.matters
    ]
    return f"{capfirst('; '.join(parts))}.{''.join(pairs)}"


def advise_rule(found: Personalisation, single_arm: str) -> str:
    assert found.gain is not None
    if not found.gain.is_proved:
        return (
            f"A rule is the best bet: {found.rule}. It is not proved to beat the best single arm, "
            f"{single_arm}, but is expected to gain {describe_gain(found.gain)}."
        )
    return (
        f"Ship a rule: {found.rule}. It beats the best single arm, {single_arm}, "
        f"by {describe_gain(found.gain)}."
    )


def describe_gain(gain: RuleGain) -> str:
    if gain.relative_lift is not None and gain.relative_lift_interval:
        figures = gain.relative_lift, *gain.relative_lift_interval
        # Enough decimals that the low end does not read as zero.
        decimals = next((d for d in (1, 2, 3) if round(100 * figures[1], d)), 1)
        size, low, high = (display.percent(figure, decimals) for figure in figures)
    else:
        size, low, high = map(display.number, (gain.lift, *gain.lift_interval))
    return f"{size} ({low} to {high})"
