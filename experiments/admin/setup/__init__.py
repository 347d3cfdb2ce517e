"""Setting things up: experiments and their launch, metrics, groups, tags, keys and people."""

from collections.abc import Callable

from django.contrib.admin import AdminSite
from django.http import HttpResponse
from django.urls import URLPattern, path

from . import editor, groups, keys, launch, metrics, people, planner, tags  # noqa: F401

ROUTES: list[tuple[str, Callable[..., HttpResponse], str]] = [
    ("add/", editor.create, "experiments_experiment_add"),
    ("baseline/", editor.baseline, "experiment_baseline"),
    ("<int:pk>/duplicate/", editor.create, "experiment_duplicate"),
    ("<int:pk>/edit/", editor.edit, "experiment_edit"),
    ("<int:pk>/launch/", launch.launch, "experiment_launch"),
    ("<int:pk>/launch/live/", launch.live, "experiment_live"),
    ("<int:pk>/launch/key/", launch.create_key, "experiment_key"),
    ("<int:pk>/launch/plan/", planner.plan, "experiment_plan"),
    ("<int:pk>/launch/simulation/", planner.simulation, "experiment_simulation"),
    ("<int:pk>/launch/adopt/", planner.adopt, "experiment_adopt"),
]


def urls(admin_site: AdminSite) -> list[URLPattern]:
    return [path(route, admin_site.admin_view(view), name=name) for route, view, name in ROUTES]
