"""Making and revoking an experiment's read-only links."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone
from django.views.decorators.http import require_POST

from experiments.admin.pages import require
from experiments.models import Experiment
from experiments.models.reports import ShareLink
from experiments.reports import sharing

from .common import register, render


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


def share(request: HttpRequest, pk: int) -> HttpResponse:
    experiment, now, form = get_object_or_404(Experiment, pk=pk), timezone.now(), LinkForm()
    if request.method == "POST":
        require(request, "experiments.add_sharelink")
        form = LinkForm(request.POST)
        if form.is_valid():
            sharing.share(
                experiment, **form.cleaned_data, actor=request.user.get_username(), now=now
            )
            messages.success(request, "Made a link. Copy it from the list below.")
            return redirect("admin:experiment_share", pk)
    links = [
        (link, link.is_open(now) and sharing.url_of(link)) for link in experiment.share_links.all()
    ]
    return render(
        request, "share", "Share", experiment=experiment, tab="share", form=form, links=links
    )


@require_POST
def revoke(request: HttpRequest, pk: int) -> HttpResponse:
    link = get_object_or_404(ShareLink, pk=pk)
    sharing.revoke(link, request.user.get_username(), timezone.now())
    messages.success(request, "Revoked the link. It no longer opens.")
    return redirect("admin:experiment_share", link.experiment_id)


register(
    ShareLink,
    [
        ("experiment/<int:pk>/", share, "experiment_share", "view"),
        ("<int:pk>/revoke/", revoke, "share_revoke", "change"),
    ],
)
