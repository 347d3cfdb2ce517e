"""Downloading an experiment's data."""

from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404
from django.utils import timezone

from experiments.models import Experiment
from experiments.transfer import exports


def download_export(request: HttpRequest, pk: int, kind: str) -> HttpResponseBase:
    return exports.download(get_object_or_404(Experiment, pk=pk), kind, timezone.now())
