"""The settings that a method runs under."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from experiments.stats.aggregates.parts import Option, Parts


@dataclass(frozen=True)
class Settings(ABC):
    """`shares` and `required_units` (an arm) serve `fixed`; `parameters` are the method's own.

    `parts` lists each arm's options, one of each factor, so that arms learn from each other.
    """

    method: str = "earn"
    practical_difference: float = 0.0
    min_days: float = 7
    max_days: float = 56
    higher_is_better: bool = True
    alpha: float = 0.05
    control_share: float = 0.0
    shares: Sequence[float] | None = None
    required_units: float | None = None
    parameters: Mapping[str, float | None] = field(default_factory=dict)
    parts: Sequence[Sequence[Option]] | None = None
    steers_early: bool = True  # weights read open windows too, which refunds would make misleading

    @cached_property
    def shared_parts(self) -> Parts | None:
        return None if self.parts is None else Parts.of(self.parts)

    @property
    @abstractmethod
    def adaptive(self) -> bool:
        """Whether the weights follow the results."""

    @abstractmethod
    def parameter(self, name: str) -> float:
        """The value as set, or its default; zero for one that is to be worked out from data."""
