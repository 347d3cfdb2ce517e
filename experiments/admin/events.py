"""The page that erases a unit."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from experiments.events import erasure
from experiments.limits import MAX_ID_LENGTH

from .pages import actor_and_time, render_page


class UnitForm(forms.Form):
    unit = forms.CharField(
        label="Unit",
        max_length=MAX_ID_LENGTH,
        strip=False,
        help_text="Any one of the person's ids, exactly as your application sends it.",
    )


def erase_unit(request: HttpRequest) -> HttpResponse:
    """Both steps are POSTs, which keeps the id out of browser histories and proxies' logs."""
    form, found = UnitForm(request.POST or None), None
    if form.is_valid():
        unit = form.cleaned_data["unit"]
        if "confirm" in request.POST:
            erased = erasure.erase(unit, *actor_and_time(request))
            messages.success(
                request,
                f"Erased. Assignments: {erased.assignments:,}. "
                f"Observations: {erased.observations:,}.",
            )
            return redirect("erase_unit")
        found = erasure.survey(unit)
    return render_page(request, "events/erase.html", "Erase a unit", form=form, found=found)
