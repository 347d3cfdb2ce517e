"""Making and revoking an experiment's read-only links."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from experiments.admin.pages import actor_and_time, posted, render_page
from experiments.models import Experiment
from experiments.models.reports import ShareLink
from experiments.reports import sharing


class LinkForm(forms.Form):
    label = forms.CharField(
        label="Who it is for",
        required=False,
        max_length=200,
        help_text="A reminder for you. The reader does not see it.",
    )
    days = forms.IntegerField(
        label="Days until it expires",
        initial=sharing.DEFAULT_DAYS,
        min_value=1,
        max_value=sharing.MAX_DAYS,
    )


def share_experiment(request: HttpRequest, pk: int) -> HttpResponse:
    experiment, form = get_object_or_404(Experiment, pk=pk), LinkForm(posted(request))
    actor, now = actor_and_time(request)
    if form.is_valid():
        sharing.create_share_link(experiment, **form.cleaned_data, actor=actor, now=now)
        messages.success(request, "Made a link. Copy it from the list below.")
        return redirect("admin:experiment_share", pk)
    links = [
        (link, link.is_open(now) and sharing.url_of(link)) for link in experiment.share_links.all()
    ]
    context = {"experiment": experiment, "tab": "share", "form": form, "links": links}
    return render_page(request, "reports/share.html", "Share", **context)


@require_POST
def revoke_link(request: HttpRequest, pk: int) -> HttpResponse:
    link = get_object_or_404(ShareLink, pk=pk)
    sharing.revoke_share_link(link, *actor_and_time(request))
    messages.success(request, "Revoked the link. It no longer opens.")
    return redirect("admin:experiment_share", link.experiment_id)
