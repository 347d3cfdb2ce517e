"""Editing a tag or an exclusion group, and deleting one of them or a metric."""

from functools import partial

from django import forms
from django.http import HttpRequest, HttpResponse

from experiments.admin.forms.refusals import errors_shown_on
from experiments.admin.lists import Section, confirm, finish_in
from experiments.admin.pages import actor_and_time, render_page
from experiments.design.tags_and_groups import Item, delete_item, save_item, why_kept
from experiments.errors import Refused
from experiments.metrics.editing import delete_metric, why_metric_kept
from experiments.models import Metric


def edit_item(request: HttpRequest, section: Section, form: forms.ModelForm) -> HttpResponse:
    item = form.instance
    title = str(item) if item.pk else f"New {item._meta.verbose_name}"
    if form.is_valid():
        with errors_shown_on(form):
            save_item(item, *actor_and_time(request))
            return finish_in(request, section, f"Saved {item}.")
    delete_url = item.pk and f"{section.url}{item.pk}/delete/"
    return render_page(
        request, "forms/form.html", title, section=section, form=form, delete_url=delete_url
    )


def confirm_and_delete(request: HttpRequest, section: Section, item: Item | Metric) -> HttpResponse:
    if isinstance(item, Metric):
        refusal, delete = why_metric_kept(item), partial(delete_metric, item)
    else:
        refusal, delete = why_kept(item), partial(delete_item, item)
    if request.method == "POST":
        try:
            delete(*actor_and_time(request))
            return finish_in(request, section, f"Deleted {item}.")
        except Refused as error:
            refusal = str(error)
    effect = "It goes for good. No experiment loses any data."
    return confirm(request, f"Delete {item}?", effect, "Delete", section=section, refusal=refusal)
