"""The pages for API keys."""

from django import forms
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from experiments.access import keys
from experiments.admin.forms.fields import Items, Text
from experiments.admin.forms.refusals import errors_shown_on
from experiments.admin.forms.submissions import acted
from experiments.admin.lists import Section, confirm, finish_in, render_list
from experiments.admin.pages import actor_and_time, render_page
from experiments.models import ApiKey

SCOPES = {
    "client": "Gets arms and records events, nothing more. Safe in a web page or an app.",
    "server": "Also reads how experiments are set up, for local evaluation. Keep it secret.",
    "admin": "Can create, change and stop experiments through the API. Keep it secret.",
}
KEYS = Section("API keys", "admin:experiments_apikey_changelist")


class OriginsForm(forms.Form):
    origins = Items(
        "Allowed sites",
        "The origins whose pages may use this key, one a line. Empty allows any site.",
        rows=3,
        hint="https://shop.example.com",
    )


class KeyForm(OriginsForm):
    scopes = {"client": SCOPES["client"]}

    name = Text("Name", "Say where it is used.", required=True, max_length=200, hint="Web shop")
    scope = forms.ChoiceField(choices=ApiKey.Scope.choices, initial=ApiKey.Scope.CLIENT)

    def clean_scope(self) -> str:
        if self.cleaned_data["scope"] not in self.scopes:
            raise forms.ValidationError("Only an administrator can create this kind of key.")
        return self.cleaned_data["scope"]


def list_keys(request: HttpRequest) -> HttpResponse:
    rows = ApiKey.objects.order_by(F("revoked_at").desc(nulls_first=True), "-created_at")
    return render_list(request, KEYS, "access/keys.html", rows, "name", "prefix")


def create_key(request: HttpRequest) -> HttpResponse:
    """The secret is in this one reply, and is kept nowhere, not even in the session."""
    form = KeyForm(request.POST or None)
    if request.user.has_perm("experiments.change_apikey"):
        form.scopes = SCOPES
    if form.is_valid():
        name, scope, origins = (form.cleaned_data[n] for n in ("name", "scope", "origins"))
        origins = origins if scope == ApiKey.Scope.CLIENT else []
        with errors_shown_on(form):
            key, secret = keys.create_key(name, scope, *actor_and_time(request), origins)
            title = f"Your key for {key}"
            page = render_page(
                request, "access/key_created.html", title, section=KEYS, secret=secret
            )
            return acted(page, then=KEYS.url)
    return render_page(request, "access/key.html", "New API key", section=KEYS, form=form)


def edit_key(request: HttpRequest, pk: int) -> HttpResponse:
    key = get_object_or_404(ApiKey, pk=pk)
    form = OriginsForm(request.POST or None, initial={"origins": key.origins})
    if form.is_valid():
        with errors_shown_on(form):
            keys.set_origins(key, form.cleaned_data["origins"], *actor_and_time(request))
            return finish_in(request, KEYS, f"Saved the sites that may use {key}.")
    return render_page(request, "forms/form.html", key.name, section=KEYS, form=form)


def revoke_key(request: HttpRequest, pk: int) -> HttpResponse:
    key = get_object_or_404(ApiKey, pk=pk)
    if request.method == "POST":
        keys.revoke_key(key, *actor_and_time(request))
        return finish_in(request, KEYS, f"Revoked {key}.")
    consequence = (
        f"Whatever uses {key.prefix}… is refused from now on: it falls back to its default arm "
        "and its events are lost. This cannot be undone, so put a new key in place first."
    )
    return confirm(request, f"Revoke {key}?", consequence, "Revoke", section=KEYS)
