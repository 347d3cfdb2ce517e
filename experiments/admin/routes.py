"""Every page for people who are logged in: its address, its view, its name and its permission.

Django's own list, change and delete views are never served.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, NamedTuple

from django.contrib import admin
from django.contrib.auth import admin as stock_pages  # noqa: F401 (registers what we replace)
from django.contrib.auth.models import Group, User
from django.db.models import Model
from django.http import HttpRequest
from django.urls import URLPattern, path
from django.views.generic import RedirectView

from experiments.models import Activity, ApiKey, ExclusionGroup, Experiment, Metric, Tag
from experiments.models.imports import Import
from experiments.models.reports import Channel, Delivery, Schedule, ShareLink
from experiments.models.sources import Source

from . import audit, events, metrics, serving
from .access import keys, people
from .design import actions, editor, launch, planner
from .design import tags_and_groups as items
from .forms.submissions import at_most_once
from .pages import RAW_ROWS, VIEW, open_experiment, require
from .reports import channels, deliveries, schedules, sharing
from .results import home, page, timeline, update_status, values
from .sources import pages as sources
from .transfer import exports, finished_tests, imports
from .transfer.uploads import within_limit


class Route(NamedTuple):
    """A permission is a verb for the model that the route is filed under, or a full name."""

    path: str
    view: Callable[..., Any]
    name: str
    permission: str | None  # None lets in anyone who is logged in
    post: str | None = None  # what a POST needs besides


go_home = RedirectView.as_view(pattern_name="admin:index")
pause_schedule = partial(schedules.set_paused, paused=True)
resume_schedule = partial(schedules.set_paused, paused=False)

# Each model's routes are under /admin/APP/MODEL/.
ROUTES: dict[type[Model], list[Route]] = {
    Experiment: [
        Route("", go_home, "experiments_experiment_changelist", None),
        Route("add/", editor.create, "experiments_experiment_add", "add"),
        Route("baseline/", editor.baseline, "experiment_baseline", "change"),
        Route("lookup/", serving.look_up_unit, "unit_lookup", RAW_ROWS),
        Route("lookup/unlink/<int:pk>/", serving.undo_link, "undo_link", "change"),
        Route("remove-demo/", home.remove_demo, "remove_demo", "delete"),
        Route("<int:pk>/", open_experiment, "experiments_experiment_change", "view"),
        Route("<int:pk>/duplicate/", editor.create, "experiment_duplicate", "add"),
        Route("<int:pk>/edit/", editor.edit, "experiment_edit", "view", post="change"),
        Route("<int:pk>/launch/", launch.launch, "experiment_launch", "view"),
        Route("<int:pk>/launch/live/", launch.live, "experiment_live", "view"),
        Route(
            "<int:pk>/launch/key/",
            launch.create_key,
            "experiment_key",
            "view",
            post="experiments.add_apikey",
        ),
        Route("<int:pk>/launch/plan/", planner.plan, "experiment_plan", "view"),
        Route("<int:pk>/launch/simulation/", planner.simulation, "experiment_simulation", "view"),
        Route("<int:pk>/launch/adopt/", planner.adopt, "experiment_adopt", "change"),
        Route("<int:pk>/results/", page.show_results, "experiment_results", "view"),
        Route("<int:pk>/results/<int:update>/", page.show_results, "experiment_results", "view"),
        Route("<int:pk>/updating/", update_status.poll, "experiment_updating", "view"),
        Route("<int:pk>/values/", values.review_values, "experiment_values", "view", post="change"),
        Route(
            "<int:pk>/values/<int:ruling>/undo/",
            values.undo_ruling,
            "experiment_undo_ruling",
            "change",
        ),
        Route("<int:pk>/timeline/", timeline.show_timeline, "experiment_timeline", "view"),
        Route("<int:pk>/history/", audit.show_history, "experiments_experiment_history", "view"),
        Route("<int:pk>/do/<slug:action>/", actions.act, "experiment_action", "change"),
    ],
    Activity: [Route("", audit.show_history, "experiments_activity_changelist", "view")],
    Metric: [
        Route("", metrics.list_metrics, "experiments_metric_changelist", "view"),
        Route("add/", metrics.change_metric, "experiments_metric_add", "add"),
        Route("preview/", metrics.show_preview, "metric_preview", "change"),
        Route("<int:pk>/preview/", metrics.show_preview, "metric_preview", "change"),
        Route("<int:pk>/change/", metrics.change_metric, "experiments_metric_change", "change"),
        Route("<int:pk>/delete/", metrics.delete_metric, "experiments_metric_delete", "delete"),
    ],
    ExclusionGroup: [
        Route("", items.list_groups, "experiments_exclusiongroup_changelist", "view"),
        Route("add/", items.edit_group, "experiments_exclusiongroup_add", "add"),
        Route("<int:pk>/change/", items.edit_group, "experiments_exclusiongroup_change", "change"),
        Route(
            "<int:pk>/delete/", items.delete_group, "experiments_exclusiongroup_delete", "delete"
        ),
    ],
    Tag: [
        Route("", items.list_tags, "experiments_tag_changelist", "view"),
        Route("add/", items.edit_tag, "experiments_tag_add", "add"),
        Route("<int:pk>/change/", items.edit_tag, "experiments_tag_change", "change"),
        Route("<int:pk>/delete/", items.delete_tag, "experiments_tag_delete", "delete"),
    ],
    Schedule: [
        Route("", schedules.list_schedules, "experiments_schedule_changelist", "view"),
        Route("add/", schedules.edit_schedule, "experiments_schedule_add", "add"),
        Route(
            "<int:pk>/change/",
            schedules.edit_schedule,
            "experiments_schedule_change",
            "view",
            post="change",
        ),
        Route(
            "<int:pk>/delete/", schedules.delete_schedule, "experiments_schedule_delete", "delete"
        ),
        Route("<int:pk>/preview/", schedules.preview_report, "schedule_preview", "view"),
        Route("<int:pk>/send/", schedules.send_report, "schedule_send", "change"),
        Route("<int:pk>/pause/", pause_schedule, "schedule_pause", "change"),
        Route("<int:pk>/resume/", resume_schedule, "schedule_resume", "change"),
    ],
    Channel: [
        Route("", channels.list_channels, "experiments_channel_changelist", "view"),
        Route("add/", channels.edit_channel, "experiments_channel_add", "add"),
        Route(
            "<int:pk>/change/",
            channels.edit_channel,
            "experiments_channel_change",
            "view",
            post="change",
        ),
        Route("<int:pk>/delete/", channels.delete_channel, "experiments_channel_delete", "delete"),
        Route("<int:pk>/test/", channels.send_test, "channel_test", "change"),
        Route("<int:pk>/secret/", channels.replace_secret, "channel_secret", "change"),
    ],
    Delivery: [
        Route("", deliveries.list_deliveries, "experiments_delivery_changelist", "view"),
        Route("<int:pk>/", deliveries.show_delivery, "experiments_delivery_change", "view"),
        Route("<int:pk>/retry/", deliveries.send_again, "delivery_retry", "change"),
    ],
    ShareLink: [
        Route(
            "experiment/<int:pk>/", sharing.share_experiment, "experiment_share", "view", post="add"
        ),
        Route("<int:pk>/revoke/", sharing.revoke_link, "share_revoke", "change"),
    ],
    Import: [
        Route("", imports.list_imports, "experiments_import_changelist", "view", post="add"),
        Route("<int:pk>/", imports.show_outcome, "import_outcome", RAW_ROWS, post="add"),
        Route("<int:pk>/undo/", imports.undo_import, "import_undo", "add"),
        Route("upload/<int:pk>/", imports.match_columns, "import_upload", "add"),
        Route("analyze/", finished_tests.choose_file, "analyze_file", "add"),
        Route("analyze/<int:pk>/", finished_tests.show_analysis, "analyze_upload", "add"),
        Route("export/<int:pk>/<slug:kind>/", exports.download_export, "experiment_export", VIEW),
    ],
    Source: [
        Route("", sources.list_sources, "experiments_source_changelist", "view"),
        Route("add/", sources.edit_source, "experiments_source_add", "add"),
        Route("<int:pk>/", sources.show_source, "source", "view"),
        Route("<int:pk>/pull/", sources.pull_source, "source_pull", "view"),
        Route("<int:pk>/change/", sources.edit_source, "experiments_source_change", "change"),
        Route("<int:pk>/delete/", sources.delete_source, "experiments_source_delete", "delete"),
    ],
    ApiKey: [
        Route("", keys.list_keys, "experiments_apikey_changelist", "view"),
        Route("add/", keys.create_key, "experiments_apikey_add", "add"),
        Route("<int:pk>/change/", keys.edit_key, "experiments_apikey_change", "change"),
        Route("<int:pk>/revoke/", keys.revoke_key, "experiments_apikey_revoke", "change"),
    ],
    User: [
        Route("", people.list_people, "auth_user_changelist", "view"),
        Route("add/", people.add_person, "auth_user_add", "add"),
        Route("<int:pk>/change/", people.edit_person, "auth_user_change", "change"),
        Route("<int:pk>/password/", people.make_password_link, "auth_user_password", "change"),
    ],
}
ERASE = Route("admin/erase/", events.erase_unit, "erase_unit", "auth.delete_user")  # administrators


def _in_full(permission: str, model: type[Model]) -> str:
    app, name = model._meta.app_label, model._meta.model_name
    return permission if "." in permission else f"{app}.{permission}_{name}"


def _guarded(route: Route, model: type[Model]) -> URLPattern:
    @wraps(route.view)
    def checked(request: HttpRequest, **arguments: Any) -> Any:
        if route.permission:
            require(request, _in_full(route.permission, model))
        if route.post and request.method == "POST":
            require(request, _in_full(route.post, model))
        return at_most_once(request, partial(route.view, request, **arguments))

    view = admin.site.admin_view(checked)
    return path(route.path, within_limit(view) if model is Import else view, name=route.name)


class RoutedAdmin(admin.ModelAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [_guarded(route, self.model) for route in ROUTES[self.model]]


admin.site.unregister([Group, User])
admin.site.register(list(ROUTES), RoutedAdmin)

urlpatterns = [_guarded(ERASE, User)]

# What opens each page, by the name that `reverse` takes. Home is empty without VIEW.
PERMISSIONS = {"admin:index": VIEW, ERASE.name: str(ERASE.permission)} | {
    f"admin:{route.name}": _in_full(route.permission, model)
    for model, routes in ROUTES.items()
    for route in routes
    if route.permission
}
