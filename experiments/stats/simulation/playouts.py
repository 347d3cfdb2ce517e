"""Playing many runs of one experiment forward, an update at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from experiments.stats.aggregates.arrays import normalise, only, pick
from experiments.stats.aggregates.cells import Cells, Flags, Floats, Indices

from .traffic import Sampler, Traffic


@dataclass(frozen=True)
class Update:
    """What the nightly job would know, for the runs that are still going."""

    runs: Indices
    days: float
    cells: Cells
    early: Cells | None
    guard_cells: Sequence[Cells]
    active: Flags
    arm_days: Floats

    def of_runs(self, chosen: Flags) -> "Update":
        return replace(
            self,
            runs=self.runs[chosen],
            cells=self.cells[chosen],
            early=self.early and self.early[chosen],
            guard_cells=[cells[chosen] for cells in self.guard_cells],
            active=self.active[chosen],
        )


class Decision(Protocol):
    """The part of a `Review` that steers a run."""

    @property
    def weights(self) -> Floats: ...
    @property
    def verdict(self) -> NDArray[np.str_]: ...
    @property
    def arm(self) -> Indices: ...
    @property
    def active(self) -> Flags: ...


@dataclass(frozen=True)
class Playout:
    """One row for each run. Losses are in the metric's units, against the best arm.

    A cost is against the arm that is best at that time, and a shortfall against the lasting best.
    """

    verdict: NDArray[np.str_]
    arm: Indices  # the arm served after the verdict, or -1
    days: Floats  # to the verdict, or all the traffic's days
    daily_cost: Floats  # (runs, days), or (runs, steps) for short traffic
    shortfall: Floats  # (runs, arms): what a unit loses on each arm
    weights: Floats  # (runs, arms), the last in force
    active: Flags  # (runs, arms)

    @property
    def cost(self) -> Floats:
        return self.daily_cost.sum(-1)

    @property
    def chosen_shortfall(self) -> Floats:
        """That of the chosen arm; with no choice, the control's."""
        return pick(self.shortfall, np.maximum(self.arm, 0))


def play(
    decide: Callable[[Update], Decision],
    first_weights: Callable[[Floats, Flags, Flags], Floats],
    traffic: Traffic,
    runs: int,
    rng: np.random.Generator,
    *,
    higher_is_better: bool = True,
    guard_traffic: Sequence[Traffic] = (),
    every: int = 1,
) -> Playout:
    """Run until each verdict, then serve the chosen arm for the traffic's remaining days.

    `first_weights(weights, active, added)` sets the weights at launch and when arms are added.
    An update comes after `every` of the traffic's steps.
    """
    arms, days, each_day = traffic.arms, traffic.days, int(traffic.steps_a_day)
    summed = 1 if traffic.is_short else each_day
    sign = 1 if higher_is_better else -1
    samplers = [Sampler(stream, runs, rng) for stream in (traffic, *guard_traffic)]
    gain = samplers[0].truth * sign
    result = Playout(
        verdict=np.full(runs, "collecting", dtype="U12"),
        arm=np.full(runs, -1),
        days=np.full(runs, float(days)),
        daily_cost=np.zeros((runs, traffic.steps // summed)),
        shortfall=gain.max(-1, keepdims=True) - gain,
        weights=np.zeros((runs, arms)),
        active=np.ones((runs, arms), dtype=bool),
    )
    starts = traffic.starts * each_day
    going = np.arange(runs)
    # The finished cells of each metric, then the main metric's as they first show.
    layers = len(samplers) + bool(traffic.delay)
    history = np.zeros((layers, 4, runs, -(-traffic.steps // every), arms))
    for step in range(traffic.steps):
        present = starts <= step
        if (starts == step).any():
            result.weights[going] = first_weights(
                result.weights[going], result.active[going] & present, starts == step
            )
        worth = traffic.means_at(step) * sign
        losses = (result.weights * (worth.max(-1, keepdims=True) - worth)).sum(-1)
        result.daily_cost[:, step // summed] += losses * traffic.units[step]
        if not going.size:
            continue
        period, elapsed = step // every, step + 1
        count = rng.multinomial(traffic.units[step], normalise(result.weights[going]))
        for layer, sampler in enumerate(samplers):
            finished, first = sampler.draw(step, going, count)
            history[layer, :, :, period] += finished
            if layer == 0 and traffic.delay:
                history[-1, :, :, period] += first
        if elapsed % every and elapsed < traffic.steps:
            continue

        closed = max(period + 1 + -int(traffic.delay) * each_day // every, 0)
        if traffic.delay and closed:
            history[-1, :, :, closed - 1] = history[0, :, :, closed - 1]
        cells, *guard_cells = (Cells(*layer[:, :, :closed]) for layer in history[: len(samplers)])
        early = Cells(*history[-1, :, :, : period + 1]) if traffic.delay else None
        active = result.active[going] & present
        arm_days = np.maximum(elapsed - starts, 0) / each_day
        age = elapsed / each_day
        decision = decide(Update(going, age, cells, early, guard_cells, active, arm_days))
        result.weights[going] = decision.weights
        result.active[going] = decision.active | ~present

        # A person who is going to add an arm keeps the test open until then.
        over = (decision.verdict != "collecting") & present.all()
        if over.any():
            ended = going[over]
            result.verdict[ended], result.arm[ended] = decision.verdict[over], decision.arm[over]
            result.days[ended] = age
            result.weights[ended] = only(np.maximum(decision.arm[over], 0), arms)
            going = going[~over]
            history[:, :, : going.size, : period + 1] = history[:, :, ~over, : period + 1]
            history = history[:, :, : going.size]
    return result
