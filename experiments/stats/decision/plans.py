"""An experiment's settings, checked, with the method that they name."""

from collections.abc import Mapping
from dataclasses import dataclass

from experiments.errors import BadSetting
from experiments.stats.methods import ALL_METHODS, Method
from experiments.stats.methods.common.settings import Settings
from experiments.stats.parameters import MAGNITUDES, check_number


@dataclass(frozen=True)
class Plan(Settings):
    def __post_init__(self) -> None:
        if not isinstance(self.method, str) or self.method not in ALL_METHODS:
            raise BadSetting(
                "method", f"must be one of {', '.join(ALL_METHODS)}, not {self.method!r}."
            )
        check_number("practical_difference", self.practical_difference, above=0)
        check_number("practical_difference", self.practical_difference, *MAGNITUDES)
        check_number("min_days", self.min_days, 0)
        check_number("max_days", self.max_days, above=0)
        if self.max_days < self.min_days:
            raise BadSetting(
                "max_days",
                f"must be at least min_days ({self.min_days:g}).",
                f"must be at least the least number of days ({self.min_days:g}).",
            )
        check_number("alpha", self.alpha, 1e-9, 0.5)
        check_number("control_share", self.control_share, 0, 0.95)
        if self.required_units is not None:
            check_number("required_units", self.required_units, 1)
        if self.shares is not None:
            for share in self.shares:
                check_number("shares", share, 0)
            if not any(self.shares):
                raise BadSetting("shares", "must give some traffic to at least one arm.")
        if self.shared_parts and self.shared_parts.arms < 2:
            raise BadSetting("parts", "must have a list of options for each of two or more arms.")
        if self.parts is not None and not self.rules.ends:
            raise BadSetting("parts", f"cannot be used with {self.method}, whose arms come and go.")
        self._check_parameters()

    def _check_parameters(self) -> None:
        if not isinstance(self.parameters, Mapping):
            raise BadSetting("parameters", "must map names to numbers.")
        known = self.rules.parameters
        for name, value in self.parameters.items():
            if name not in known:
                takes = ", ".join(known) or "none"
                raise BadSetting(name, f"is not a parameter of {self.method}, which takes {takes}.")
            if value is not None:
                check_number(name, value, known[name].minimum, known[name].maximum)

    @property
    def rules(self) -> Method:
        return ALL_METHODS[self.method]

    @property
    def adaptive(self) -> bool:
        return self.rules.adaptive

    def parameter(self, name: str) -> float:
        if (value := self.parameters.get(name)) is not None:
            return value
        default = self.rules.parameters[name].default or 0.0
        if name == "floor" and self.parts is not None:
            # Combinations share it. For each of 200, it would take 40% of the traffic.
            return default / len(self.parts)
        return default
