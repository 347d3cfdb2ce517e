"""Pages for channels. A URL is never shown again, and a signing secret only once."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from experiments.admin.forms.refusals import errors_shown_on
from experiments.admin.forms.submissions import acted
from experiments.admin.lists import Section, confirm_and_delete
from experiments.admin.pages import actor_and_time, posted, render_page
from experiments.models.reports import Channel
from experiments.reports import schedules, sending
from experiments.reports.channels import kinds

from .reading import find_deliveries

ALLOW_PRIVATE = "experiments.allow_private_channel"
CHANNELS = Section("Channels", "admin:experiments_channel_changelist")
CHANGE_PAGE = "admin:experiments_channel_change"


class ChannelForm(forms.ModelForm):
    kind = forms.ChoiceField(choices=lambda: [(name, one.LABEL) for name, one in kinds().items()])
    url = forms.CharField(
        label="URL",
        help_text="Kept secret, and not shown again.",
        widget=forms.URLInput({"autocomplete": "off"}),
    )
    field_order = ("name", "kind", "url")

    class Meta:
        model = Channel
        fields = ("name", "kind", "allow_private")

    def __init__(self, data: Any, channel: Channel, administrator: bool) -> None:
        super().__init__(data, instance=channel)
        self.administrator = administrator
        self.fields["allow_private"].disabled = not administrator
        if channel.pk:
            self.fields["kind"].disabled = True
            self.fields["url"].required = False
        if host := channel.host:
            self.fields["url"].help_text = f"Leave it empty to keep the one on {host}."

    def clean_url(self) -> str:
        url = self.cleaned_data["url"]
        if url and self.instance.allow_private and not self.administrator:
            raise ValidationError(
                "This channel may reach private addresses, so only an administrator can "
                "change its URL."
            )
        return url


def list_channels(request: HttpRequest) -> HttpResponse:
    channels = Channel.objects.prefetch_related("schedules")
    return render_page(request, "reports/channels.html", "Channels", channels=channels)


def edit_channel(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    channel = Channel() if pk is None else get_object_or_404(Channel, pk=pk)
    form = ChannelForm(posted(request), channel, request.user.has_perm(ALLOW_PRIVATE))
    if form.is_valid():
        if url := form.cleaned_data["url"]:
            channel.url = url
        with errors_shown_on(form):
            schedules.save_channel(channel, *actor_and_time(request))
            messages.success(request, f"Saved {channel}.")
            if pk is None and channel.kind == "webhook":
                return _show_secret(request, channel)
            return redirect(CHANGE_PAGE, channel.pk)
    return _page(request, channel, form=form)


@require_POST
def replace_secret(request: HttpRequest, pk: int) -> HttpResponse:
    channel = get_object_or_404(Channel, pk=pk)
    schedules.replace_secret(channel, *actor_and_time(request))
    return _show_secret(request, channel)


@require_POST
def send_test(request: HttpRequest, pk: int) -> HttpResponse:
    """What the page's form shows is saved first, so that the test goes where it says."""
    if "name" in request.POST and (reply := edit_channel(request, pk)).status_code != 302:
        return reply
    sending.send_test(get_object_or_404(Channel, pk=pk), timezone.now())
    messages.success(request, "Sending a test. Reload to see its outcome below.")
    return redirect(CHANGE_PAGE, pk)


def delete_channel(request: HttpRequest, pk: int) -> HttpResponse:
    channel = get_object_or_404(Channel, pk=pk)
    users = ", ".join(map(str, channel.schedules.all()))
    effect = f"These schedules will stop sending to it: {users}. " if users else ""
    effect += "What it has sent stays under Deliveries."
    return confirm_and_delete(
        request, CHANNELS, channel, schedules.delete_schedule_or_channel, effect
    )


def _show_secret(request: HttpRequest, channel: Channel) -> HttpResponse:
    page = _page(request, channel, secret=channel.secret)
    return acted(page, then=reverse(CHANGE_PAGE, args=[channel.pk]))


def _page(
    request: HttpRequest, channel: Channel, form: ChannelForm | None = None, secret: str = ""
) -> HttpResponse:
    return render_page(
        request,
        "reports/channel.html",
        channel.name if channel.pk else "New channel",
        channel=channel,
        form=form or ChannelForm(None, channel, request.user.has_perm(ALLOW_PRIVATE)),
        secret=secret,
        may_save=request.user.has_perm(f"experiments.{'change' if channel.pk else 'add'}_channel"),
        deliveries=channel.pk and find_deliveries(channel=channel)[:10],
    )
