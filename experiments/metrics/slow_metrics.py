"""The metrics that were still arriving when an experiment ended, and whom they can compare.

From the decision on, everyone gets the same arm. A unit whose own window had ended by then is as
sound as ever, though its refunds are yet to come. One that changed arm in mid-window was still
randomised, but shows only a part of the difference.
"""

from datetime import timedelta

from experiments.models import Experiment, Metric

from .events import hours_to_close, measured_metrics, parts_of

# Shares of the units whose window was open at the decision.
SLOW_FROM, MOST_LEFT_OUT = 0.25, 0.75


def needs_following(experiment: Experiment) -> bool:
    """Where units are drawn again and again, windows end with the draw, whatever their length."""
    if experiment.is_pool or experiment.is_always_on or experiment.expired_at:
        return False
    return any(is_slow(experiment, metric) for metric in measured_metrics(experiment))


def is_slow(experiment: Experiment, metric: Metric) -> bool:
    """Refunds are awaited however few, since the frozen results say that they are to come."""
    least_share = 0 if _awaits_refunds(metric) else SLOW_FROM
    return _open_share(experiment, hours_to_close(metric)) > least_share


def leaves_out_switched(experiment: Experiment, metric: Metric) -> bool:
    """Whether there is news, and enough of it, among the units that never changed arm."""
    return _awaits_refunds(metric) and _open_share(experiment, own_hours(metric)) < MOST_LEFT_OUT


def _awaits_refunds(metric: Metric) -> bool:
    return own_hours(metric) < hours_to_close(metric)


def own_hours(metric: Metric) -> float:
    """Until the end of the window in which the arm must hold: purchases', and not refunds'."""
    return max(part.delay_hours + part.window_hours for part in parts_of(metric))


def _open_share(experiment: Experiment, hours: float) -> float:
    """For units that came at a steady rate."""
    started, ended = experiment.started_at, experiment.concluded_at
    if started is None or ended is None:
        return 0
    last_enrolled = min(experiment.closed_at or ended, ended)
    still_open = last_enrolled + timedelta(hours=hours) - ended
    return min(max(still_open / max(last_enrolled - started, timedelta(seconds=1)), 0), 1)
