"""Pages that analyse, import and export files."""

from django.contrib import admin
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path
from django.utils import timezone

from experiments.models import Experiment
from experiments.services import exports

from ..pages import VIEW, require
from . import analysis, imports


def export(request: HttpRequest, pk: int, kind: str) -> HttpResponseBase:
    require(request, VIEW)
    return exports.download(get_object_or_404(Experiment, pk=pk), kind, timezone.now())


def urls(site: admin.AdminSite) -> list[URLPattern]:
    pages = [
        ("analyze/", analysis.upload, "analyze_file"),
        ("analyze/<int:pk>/", analysis.results, "analyze_upload"),
        ("imports/", imports.listing, "experiments_import_changelist"),
        ("imports/uploads/<int:pk>/", imports.columns, "import_upload"),
        ("imports/<int:pk>/", imports.outcome, "import_outcome"),
        ("export/<int:pk>/<slug:kind>/", export, "experiment_export"),
    ]
    return [path(route, site.admin_view(view), name=name) for route, view, name in pages]
