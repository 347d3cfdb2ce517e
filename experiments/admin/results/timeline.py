"""The timeline: what each update decided and why, between the things that people did."""

from collections.abc import Sequence
from typing import Any

from django.http import HttpRequest, HttpResponse

from experiments.admin.lists import page_of
from experiments.admin.pages import find_experiment, render_page
from experiments.audit import Kind
from experiments.models import Arm, Snapshot
from experiments.results.display import arm_colour

PAGE_SIZE = 20
MOST_ARMS = 6


def show_timeline(request: HttpRequest, pk: int) -> HttpResponse:
    experiment = find_experiment(pk)
    snapshots = experiment.snapshots.defer("results_json")
    activities = experiment.activities.exclude(kind=Kind.UPDATED).defer("changes")
    # At one moment, an update comes before the retirement or shipping that it caused.
    moments = [(at, False, pk) for at, pk in snapshots.values_list("taken_at", "pk")]
    moments += [(at, True, pk) for at, pk in activities.values_list("at", "pk")]
    page = page_of(request, sorted(moments, reverse=True), PAGE_SIZE)
    updates = snapshots.in_bulk([pk for _, is_activity, pk in page if not is_activity])
    acts = activities.in_bulk([pk for _, is_activity, pk in page if is_activity])
    arms = list(experiment.arms.all())
    return render_page(
        request,
        "results/timeline.html",
        "Timeline",
        experiment=experiment,
        tab="timeline",
        page=page,
        entries=[
            {"at": at, "activity": acts[pk]}
            if is_activity
            else {"at": at, "snapshot": updates[pk], "moves": _moves(updates[pk], arms)}
            for at, is_activity, pk in page
        ],
    )


def _moves(snapshot: Snapshot, arms: Sequence[Arm]) -> list[dict[str, Any]]:
    """The arms whose weights moved most, with the figures that moved them."""
    old, new = snapshot.old_weights, snapshot.new_weights
    shown = [index for index, mean in enumerate(snapshot.means) if old[index] or new[index] or mean]
    by_change = sorted(shown, key=lambda index: -abs(new[index] - old[index]))
    return [
        {
            "arm": arms[index],
            "colour": arm_colour(index),
            "mean": snapshot.means[index],
            "chance": snapshot.chance_best[index],
            "old": old[index],
            "new": new[index],
        }
        for index in sorted(by_change[:MOST_ARMS])
    ]
