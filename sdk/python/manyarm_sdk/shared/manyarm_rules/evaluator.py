"""What a spec serves a unit, and why."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .accounts import account_finder
from .conditions import compile_conditions
from .contexts import context_picker
from .hashing import arm_picker, drawer
from .spec import Spec
from .tickets import Ticket

REASONS = {
    "assigned": "The unit is enrolled, and keeps this arm.",
    "preview": "The unit is not enrolled yet. It would get this arm now.",
    "stale_preview": "The preview that was shown is too old to enrol the unit.",
    "tester": "The unit is a tester: it is forced into this arm and left out of results.",
    "concluded": "The experiment has concluded, and everyone gets the chosen arm or rule.",
    "arm_retired": "The unit's arm was retired, so it gets the control.",
    "draft": "The experiment has not started.",
    "paused": "The experiment is paused, so everyone gets the control.",
    "closed": "Enrolment closed before this unit arrived.",
    "account_arm": "Enrolment has closed. The unit gets its account's arm, but is not counted.",
    "no_account": "The experiment is randomised by account, and the attributes name none.",
    "not_targeted": "The unit's attributes do not match the targeting.",
    "outside_traffic": "The unit falls outside the experiment's share of traffic.",
    "other_experiment": "The unit belongs to another part of this experiment's exclusion group.",
    "not_a_member": "The unit is not a member of this pool.",
    "unknown_experiment": "No experiment has this key.",
}


@dataclass(frozen=True, slots=True)
class ServedArm:
    index: int
    key: str
    payload: Any
    retired: bool


Attributes = Mapping[str, Any]
Choice = tuple[ServedArm, str]  # An arm, and one of REASONS.
Picker = Callable[[str], int | None]  # A unit's arm index, or None if it has none to give.


class Evaluator:
    """Ask `regardless` first, and if it has no answer, `returning` or `newcomer`.

    It stores nothing: only the caller knows whether a unit is enrolled.
    With `randomise_by`, a new account is the newcomer, and its later users are each a `colleague`.
    """

    def __init__(self, spec: Spec) -> None:
        self.key, self.salt, self.status = spec["key"], spec["salt"], spec["status"]
        self.period, self.pool = spec["period"] or 0, spec["pool"]
        self.hold_us = spec.get("hold_us", 0)
        self.randomise_by = spec.get("randomise_by", "")
        self.account_of = account_finder(self.randomise_by)
        self._serves_assignments = self.status in ("running", "closed")
        self._serves_any_unit = self._serves_assignments and not self.randomise_by
        self.arms = [
            ServedArm(index, arm["key"], arm["payload"], arm["retired"])
            for index, arm in enumerate(spec["arms"])
        ]
        self.arms_by_key = {arm.key: arm for arm in self.arms}
        self._control = self.arms[0]
        self._chosen = self.arms_by_key[spec["chosen_arm"] or self._control.key]
        self._testers = {unit: self.arms_by_key[key] for unit, key in spec["testers"].items()}
        self._targets = compile_conditions(spec["targeting"]) if spec["targeting"] else None
        group_salt, self._group_start, self._group_end = spec["group"] or ("", 0.0, 1.0)
        self._group_draw = drawer(group_salt, "group") if group_salt else None
        # Traffic has a draw of its own, so raising the share admits new units and moves no one.
        self._traffic = spec["traffic"]
        self._traffic_draw = drawer(self.salt, "traffic") if self._traffic < 1 else None
        self._pick = arm_picker(self.salt, spec["weights"] or [1])  # A draft has no weights.
        contexts = spec.get("contexts")
        self._pick_by_context = context_picker(self.salt, contexts) if contexts else None
        self._rule = [
            (compile_conditions(line["when"]), self.arms_by_key[line["arm"]])
            for line in spec.get("rule", ())
        ]

    def regardless(self, unit: str, attributes: Attributes | None) -> Choice | None:
        """What is served whether or not the unit is enrolled, if that is so of anything."""
        if unit in self._testers:
            return self._testers[unit], "tester"
        if self._serves_any_unit:
            return None
        if self._serves_assignments:
            return None if self.account_of(attributes) else (self._control, "no_account")
        if self.status != "concluded":
            return self._control, self.status
        if self._targets and not self._targets(attributes or {}):
            # One that is enrolled met the targeting then, and keeps the shipped arm.
            ships_nothing = self._chosen is self._control and not self._rule
            return (self._control, "not_targeted") if ships_nothing else None
        return self._shipped(attributes)

    def _shipped(self, attributes: Attributes | None) -> Choice:
        for meets, arm in self._rule:
            if meets(attributes or {}):
                return arm, "concluded"
        return self._chosen, "concluded"

    def returning(self, arm: ServedArm, attributes: Attributes | None = None) -> Choice:
        """What a unit that is enrolled in `arm` is served."""
        if self.status == "concluded":
            return self._shipped(attributes)
        return (self._control, "arm_retired") if arm.retired else (arm, "assigned")

    def colleague(self, arm: ServedArm, attributes: Attributes | None, enrol: bool) -> Choice:
        """What a unit that is not enrolled is served, when its account is in `arm`."""
        if self._targets and not self._targets(attributes or {}):
            return self._control, "not_targeted"
        if arm.retired:
            return self._control, "arm_retired"
        if self.status == "closed":
            return arm, "account_arm"
        return arm, "assigned" if enrol else "preview"

    def held_arm(self, ticket: Ticket, now_us: int) -> ServedArm | None:
        """None once its time is up or its arm is retired. The unit is then a newcomer again."""
        return self.arms_by_key.get(ticket.arm) if now_us < ticket.until_us else None

    def newcomer(
        self,
        unit: str,
        attributes: Attributes | None,
        enrol: bool,
        pick: Picker | None = None,
        round: int = 0,
    ) -> Choice:
        """What a unit that is not enrolled is served. On "assigned", the caller must enrol it.

        Where ids are linked, `unit` is the one that their person is hashed by.
        `pick` stands in for the spec's weights: a pool's split, or an earlier period's weights.
        `round` counts its earlier draws, where arms are held for a time.
        """
        if self.status == "closed":
            return self._control, "closed"
        if self._targets and not self._targets(attributes or {}):
            return self._control, "not_targeted"
        if self._group_draw and not self._group_start <= self._group_draw(unit) < self._group_end:
            return self._control, "other_experiment"
        if self._traffic_draw and self._traffic_draw(unit) >= self._traffic:
            return self._control, "outside_traffic"
        if round:
            unit = f"{unit}\0{round}"  # No id holds a NUL.
        if self._pick_by_context and not pick:
            index: int | None = self._pick_by_context(unit, attributes)
        else:
            index = (pick or self._pick)(unit)
        if index is None:
            return self._control, "arm_retired" if self.hold_us else "not_a_member"
        arm = self.arms[index]
        if arm.retired:  # It was previewed before it was retired.
            return self._control, "arm_retired"
        return arm, "assigned" if enrol else "preview"
