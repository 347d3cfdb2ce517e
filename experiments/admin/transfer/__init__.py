"""Pages that analyse, import and export files."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path
from django.utils import timezone

from experiments.admin.pages import VIEW, require
from experiments.models import Experiment
from experiments.models.imports import Import
from experiments.transfer import exports

from . import finished_tests, imports
from .uploads import within_limit


def export(request: HttpRequest, pk: int, kind: str) -> HttpResponseBase:
    require(request, VIEW)
    return exports.download(get_object_or_404(Experiment, pk=pk), kind, timezone.now())


@admin.register(Import)
class ImportAdmin(admin.ModelAdmin):
    def get_urls(self) -> list[URLPattern]:
        pages: list[tuple[str, Callable[..., Any], str]] = [
            ("", imports.listing, "experiments_import_changelist"),
            ("<int:pk>/", imports.outcome, "import_outcome"),
            ("upload/<int:pk>/", imports.columns, "import_upload"),
            ("analyze/", finished_tests.upload, "analyze_file"),
            ("analyze/<int:pk>/", finished_tests.results, "analyze_upload"),
            ("export/<int:pk>/<slug:kind>/", export, "experiment_export"),
        ]
        protect = self.admin_site.admin_view
        return [path(route, within_limit(protect(view)), name=name) for route, view, name in pages]
