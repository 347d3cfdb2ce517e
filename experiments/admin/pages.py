"""What every page of our own does."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.contrib.auth import get_permission_codename
from django.contrib.auth.decorators import permission_required
from django.core.exceptions import PermissionDenied
from django.db.models import Model
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from django.template.response import TemplateResponse
from django.urls import reverse

from experiments.models import Experiment

VIEW = "experiments.view_experiment"
CHANGE = "experiments.change_experiment"


def require(request: HttpRequest, permission: str) -> None:
    if not request.user.has_perm(permission):
        raise PermissionDenied


def guarded(view: Callable[..., Any], model: type[Model], verb: str) -> Callable[..., Any]:
    """The view, for those who are logged in and may view, add, change or delete the model."""
    permission = f"{model._meta.app_label}.{get_permission_codename(verb, model._meta)}"
    return admin.site.admin_view(permission_required(permission, raise_exception=True)(view))


def render_page(
    request: HttpRequest, template: str, title: str, **context: Any
) -> TemplateResponse:
    return TemplateResponse(
        request, template, admin.site.each_context(request) | {"title": title} | context
    )


def find_experiment(pk: int) -> Experiment:
    experiments = Experiment.objects.select_related("metric", "owner", "chosen_arm", "snapshot")
    return get_object_or_404(experiments.defer("snapshot__cells"), pk=pk)


def front_page(experiment: Experiment) -> str:
    """Where an experiment opens: a draft at its plan, any other at its results."""
    draft = experiment.status == Experiment.Status.DRAFT
    return reverse(f"admin:experiment_{'launch' if draft else 'results'}", args=[experiment.pk])
