"""The check that each guardrail can see harm."""

from collections.abc import Iterable, Iterator

from experiments.durations import own_day
from experiments.metrics.events import parts_of
from experiments.metrics.measurements import Measurement
from experiments.models import Event
from experiments.stats.aggregates.moments import WINDOW, X_SIZE, Y_SIZE, Window
from experiments.stats.results import HealthProblem
from experiments.wording import quoted

from .checkup import Checkup

CHECK = "silent_guardrail"


def silent(checkup: Checkup) -> Iterator[HealthProblem]:
    """A crash that never happens looks just like one that is never sent: only a person can tell.

    The problem turns serious when a treatment is about to ship, so the test runs freely till then.
    """
    if checkup.days < own_day(checkup.experiment.max_days) and not checkup.would_ship:
        return
    causes = {one.metric: cause for one in checkup.guarded if (cause := _why_silent(one))}
    if not causes:
        return
    yield HealthProblem(
        check=CHECK,
        title="A guardrail has no observations",
        text=" ".join(f"{metric} can see no harm: {cause}." for metric, cause in causes.items())
        + " No treatment ships until that is fixed, or you dismiss this to confirm that the event "
        "is simply rare.",
        serious=checkup.would_ship,
        extent={metric.key: 1 for metric in causes},
    )


def unconfirmed(problems: Iterable[HealthProblem]) -> set[str]:
    """The keys of the guardrails' metrics that are silent, with no word from a person."""
    return {
        key for one in problems if one.check == CHECK and not one.dismissed for key in one.extent
    }


def _why_silent(guardrail: Measurement) -> str | None:
    keys = guardrail.everyone.keys
    for part, column in zip(parts_of(guardrail.metric), (Y_SIZE, X_SIZE), strict=False):
        if keys[column].any():
            continue
        if not Event.objects.filter(name=part.event).exists():
            return f"{quoted(part.event)} has never arrived under that exact name"
        if (keys[WINDOW] == Window.CLOSED).any():
            return (
                f"{quoted(part.event)} arrives, but only for other ids, outside the metric's "
                "window and filters, or with no value"
            )
    return None
