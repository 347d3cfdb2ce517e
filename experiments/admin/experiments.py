"""An experiment's addresses. Django's own list, change and delete views are never served."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.views.generic import RedirectView

from experiments.models import Experiment

from . import audit, serving
from .design import actions, editor, launch, planner
from .pages import VIEW, find_experiment, front_page, require
from .results import home, page, timeline, update_status


def open_experiment(request: HttpRequest, pk: int) -> HttpResponse:
    require(request, VIEW)
    return redirect(front_page(find_experiment(pk)))


PAGES: list[tuple[str, Callable[..., Any], str]] = [
    ("", RedirectView.as_view(pattern_name="admin:index"), "experiments_experiment_changelist"),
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
    ("lookup/", serving.look_up_unit, "unit_lookup"),
    ("remove-demo/", home.remove_demo, "remove_demo"),
    ("<int:pk>/", open_experiment, "experiments_experiment_change"),
    ("<int:pk>/results/", page.show_results, "experiment_results"),
    ("<int:pk>/results/<int:update>/", page.show_results, "experiment_results"),
    ("<int:pk>/updating/", update_status.poll, "experiment_updating"),
    ("<int:pk>/timeline/", timeline.show_timeline, "experiment_timeline"),
    ("<int:pk>/history/", audit.show_history, "experiments_experiment_history"),
    ("<int:pk>/do/<slug:action>/", actions.act, "experiment_action"),
]


@admin.register(Experiment)
class ExperimentAdmin(admin.ModelAdmin):
    def get_urls(self) -> list[URLPattern]:
        guard = self.admin_site.admin_view
        return [path(route, guard(view), name=name) for route, view, name in PAGES]
