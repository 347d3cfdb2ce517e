"""The page that erases a unit."""

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.utils import timezone

from experiments.events import erasure
from experiments.limits import MAX_ID_LENGTH

from .pages import render_page, require

ERASE = "auth.delete_user"  # administrators alone


class UnitForm(forms.Form):
    unit = forms.CharField(
        label="Unit",
        max_length=MAX_ID_LENGTH,
        strip=False,
        help_text="Any one of the person's ids, exactly as your application sends it.",
    )


def erase_unit(request: HttpRequest) -> HttpResponse:
    """Both steps are POSTs, which keeps the id out of browser histories and proxies' logs."""
    require(request, ERASE)
    form, found = UnitForm(request.POST or None), None
    if form.is_valid():
        unit = form.cleaned_data["unit"]
        if "confirm" in request.POST:
            erased = erasure.erase(unit, request.user.get_username(), timezone.now())
            messages.success(
                request,
                f"Erased. Assignments: {erased.assignments:,}. "
                f"Observations: {erased.observations:,}.",
            )
            return redirect("erase_unit")
        found = erasure.survey(unit)
    return render_page(request, "events/erase.html", "Erase a unit", form=form, found=found)


urlpatterns = [
    path("admin/erase/", admin.site.admin_view(erase_unit), name="erase_unit"),
]
