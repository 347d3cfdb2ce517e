"""Estimates, methods, verdicts, planning and simulation, on NumPy alone."""

from .cells import Cells
from .estimates import Estimate, estimate
from .guardrails import Guard
from .lifts import compare
from .methods import METHODS, Method
from .parameters import Parameter
from .planning import detectable_difference, sample_size
from .plans import Plan
from .reviews import Review, review
from .simulations import Simulation, simulate
from .summaries import summarise
from .traffic import Traffic
from .weights import initial_weights, rebalance

__all__ = [
    "METHODS",
    "Cells",
    "Estimate",
    "Guard",
    "Method",
    "Parameter",
    "Plan",
    "Review",
    "Simulation",
    "Traffic",
    "compare",
    "detectable_difference",
    "estimate",
    "initial_weights",
    "rebalance",
    "review",
    "sample_size",
    "simulate",
    "summarise",
]
