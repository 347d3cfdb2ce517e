"""What an SDK remembers of a unit in an always-on experiment, where an arm is held for a time."""

from typing import NamedTuple, Self


class Ticket(NamedTuple):
    """As text, its fields with a space between them."""

    round: int  # the draws that the unit had before this one
    period: int
    until_us: int  # by the server's clock
    arm: str

    def __str__(self) -> str:
        return " ".join(map(str, self))

    @classmethod
    def read(cls, text: str | bytes) -> Self:
        *numbers, arm = (text.decode() if isinstance(text, bytes) else text).split(" ", 3)
        round, period, until_us = map(int, numbers)
        return cls(round, period, until_us, arm)
