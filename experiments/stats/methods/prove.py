"""Reach a proved verdict in the fewest days."""

import numpy as np

from experiments.stats.aggregates.arrays import best, only
from experiments.stats.aggregates.cells import Flags, Floats, Indices

from .common.looks import Look
from .common.method import FLOOR, Choice, Method


def _standing(look: Look) -> tuple[Indices, Flags, Floats]:
    """The leader, its rivals, and its evidence against each."""
    arms = look.fit.arms
    bonus = (np.arange(arms) == 0) * look.plan.practical_difference / 2
    leader = best(look.lasting.cautious.difference + bonus, look.active & look.fit.comparable)
    return leader, look.active & ~only(leader, arms), look.evidence(leader)


def weigh(look: Look) -> Floats:
    """The leader is in every comparison, so it gets the root of the rivals' summed squares."""
    leader, rivals, evidence = _standing(look)
    missing = rivals * np.clip(1 - evidence, 0, 1)
    lead = np.linalg.norm(missing, axis=-1, keepdims=True)
    # Once all are cleared, wait out the minimum days on the leader and the control.
    settled = np.arange(look.fit.arms) == 0
    is_leader = only(leader, look.fit.arms)
    return np.where(lead > 0, missing + is_leader * lead, is_leader | settled)


def choose(look: Look) -> Choice:
    leader, rivals, evidence = _standing(look)
    return Choice(leader, np.where(rivals, evidence, 1).min(-1))


METHOD = Method(
    label="Prove",
    summary="Sends traffic where evidence is missing, and stops when one arm clears all others.",
    position=2,
    parameters={"floor": FLOOR},
    weigh=weigh,
    choose=choose,
    falls_back_to_control=True,
)
