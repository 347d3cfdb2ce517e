"""Settings that the chosen method would ignore, which must not pass for being in force.

Only an edit that brings one in is refused: an experiment that already has one stays editable.
"""

from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ValidationError

from experiments.limits import MAX_ARMS, MAX_PERSONALISED_ARMS
from experiments.stats import ALL_METHODS, METHODS, Plan

Definition = Mapping[str, Any]
# What only a test with an end can use, at the values that say nothing.
ENDINGS = {"min_days": Plan.min_days, "max_days": Plan.max_days, "ask_first": False}


def ignored_settings(definition: Definition) -> dict[str, str]:
    """Each field that is set to no effect, and what to set instead."""
    method = ALL_METHODS[definition["method"]]
    found = {}
    if method.adaptive and len({arm["share"] for arm in definition["arms"]}) > 1:
        found["arms"] = (
            f"{method.label} sets its own weights, so it would ignore these shares. To keep them, "
            "set the method to fixed (Fixed split). To limit a risky arm, remove the shares and "
            "raise control_share (Protected control share) or lower traffic (Traffic share)."
        )
    if definition["required_units"] and "power" not in method.parameters:
        sized = " or ".join(name for name, one in METHODS.items() if "power" in one.parameters)
        found["required_units"] = (
            f"{method.label} stops on evidence, so it would ignore a sample size. Remove it, "
            f"raise min_days (Run for at least), or set the method to {sized}."
        )
    # A lower minimum is often set only to allow a low maximum.
    if not method.adaptive and definition["min_days"] > Plan.min_days:
        found["min_days"] = (
            f"{method.label} stops at its sample size, so it would ignore this minimum. Set it to "
            f"{Plan.min_days:g} or less, and raise required_units (Units needed in each arm) or "
            "set ask_first (Ask me before shipping). Or set the method to prove."
        )
    if len(definition["members"]) == 1:
        found["members"] = (
            "A pool of one member cannot be split between arms. List each member apart, "
            "or none for an ordinary test."
        )
    return found if method.ends else found | _unfit_for_always_on(definition)


def _unfit_for_always_on(definition: Definition) -> dict[str, str]:
    found = {
        name: "Keep optimising has no verdict and no end, so it would ignore this. Leave it out."
        for name, unset in ENDINGS.items()
        if definition[name] != unset
    }
    if definition["members"]:
        found["members"] = (
            "Keep optimising draws each unit afresh after its window, so it needs no pool."
        )
    most = MAX_PERSONALISED_ARMS if definition["personalise_by"] else MAX_ARMS
    if len(definition["arms"]) > most:
        found["arms"] = f"At most {most} of its arms can be live at once. Retire some."
    return found


def refuse_ignored(after: Definition, before: Definition | None = None) -> None:
    found = ignored_settings(after)
    if before and before["method"] == after["method"]:
        found = {name: text for name, text in found.items() if _was_set(name, before, after)}
    if found:
        raise ValidationError(found)


def _was_set(name: str, before: Definition, after: Definition) -> bool:
    if name != "arms":
        return bool(before[name] != after[name])
    if not ALL_METHODS[after["method"]].ends:
        return True
    shares = {arm["key"]: arm["share"] for arm in before["arms"]}
    return any(arm["share"] != shares.get(arm["key"], 1) for arm in after["arms"])
