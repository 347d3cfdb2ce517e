"""Downloading an experiment's data."""

from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404
from django.utils import timezone

from experiments.admin.pages import RAW_ROWS, require
from experiments.models import Experiment
from experiments.transfer import exports

SUMMARIES = ("results", "history")


def download_export(request: HttpRequest, pk: int, kind: str) -> HttpResponseBase:
    if kind not in SUMMARIES:
        require(request, RAW_ROWS)
    return exports.download(get_object_or_404(Experiment, pk=pk), kind, timezone.now())
