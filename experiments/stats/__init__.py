"""Estimates, methods, verdicts, planning and simulation, on NumPy alone."""

from .aggregates.cells import Cells
from .aggregates.times import Times
from .contexts.personalised import Personalised, personalise
from .contexts.pooling import pool_contexts
from .contexts.terms import UNKNOWN
from .decision.guardrails import Guard
from .decision.plans import Plan
from .decision.reviews import Review, review
from .estimation.estimates import Estimate, estimate
from .estimation.lifts import compare
from .estimation.sample_sizes import detectable_difference, sample_size
from .methods import ALL_METHODS, METHODS, Method
from .methods.common.weights import initial_weights, rebalance
from .parameters import Parameter
from .simulation.simulations import Simulation, simulate
from .simulation.traffic import Traffic
from .summary.summaries import summarise

__all__ = [
    "ALL_METHODS",
    "METHODS",
    "UNKNOWN",
    "Cells",
    "Estimate",
    "Guard",
    "Method",
    "Parameter",
    "Personalised",
    "Plan",
    "Review",
    "Simulation",
    "Times",
    "Traffic",
    "compare",
    "detectable_difference",
    "estimate",
    "initial_weights",
    "personalise",
    "pool_contexts",
    "rebalance",
    "review",
    "sample_size",
    "simulate",
    "summarise",
]
