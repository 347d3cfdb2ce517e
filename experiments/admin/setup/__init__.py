"""Setting an experiment up: creating, editing, duplicating and preparing its launch."""

from django.contrib.admin import AdminSite
from django.urls import URLPattern, path
from django.views.generic import RedirectView


def urls(admin_site: AdminSite) -> list[URLPattern]:
    home = admin_site.admin_view(RedirectView.as_view(url="/admin/"))
    return [
        path("add/", home, name="experiments_experiment_add"),
        path("<int:pk>/edit/", home, name="experiment_edit"),
        path("<int:pk>/launch/", home, name="experiment_launch"),
        path("<int:pk>/duplicate/", home, name="experiment_duplicate"),
    ]
