"""What every page of our own does. `routes` says where each is, and who may open it."""

from datetime import datetime
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils import timezone

from experiments.models import Experiment

VIEW = "experiments.view_experiment"
CHANGE = "experiments.change_experiment"
RAW_ROWS = CHANGE  # units' ids and events are for product managers, and not for viewers


def require(request: HttpRequest, permission: str) -> None:
    """For a permission that depends on what was asked. A page's own is stated in `routes`."""
    if not request.user.has_perm(permission):
        raise PermissionDenied


def actor_and_time(request: HttpRequest) -> tuple[str, datetime]:
    """Who is making a change, and when: the last arguments of whatever makes one."""
    return request.user.get_username(), timezone.now()


def posted(request: HttpRequest) -> QueryDict | None:
    """A form's data. Even an empty POST binds the form, so that it says what is missing."""
    return request.POST if request.method == "POST" else None


def render_page(
    request: HttpRequest, template: str, title: str, **context: Any
) -> TemplateResponse:
    shared = admin.site.each_context(request) | {"can_email": settings.MANYARM_SENDS_EMAIL}
    return TemplateResponse(request, template, shared | {"title": title} | context)


def find_experiment(pk: int) -> Experiment:
    experiments = Experiment.objects.select_related("metric", "owner", "chosen_arm", "snapshot")
    return get_object_or_404(experiments.defer("snapshot__cells"), pk=pk)


def front_page(experiment: Experiment) -> str:
    """Where an experiment opens: a draft at its plan, any other at its results."""
    draft = experiment.status == Experiment.Status.DRAFT
    return reverse(f"admin:experiment_{'launch' if draft else 'results'}", args=[experiment.pk])


def open_experiment(request: HttpRequest, pk: int) -> HttpResponse:
    return redirect(front_page(find_experiment(pk)))
