"""The pages for API keys."""

from django import forms
from django.contrib import admin
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone

from experiments.access import keys
from experiments.admin.forms.fields import Items, Text
from experiments.admin.forms.lists import ListAdmin
from experiments.admin.forms.refusals import errors_shown_on
from experiments.models import ApiKey

SCOPES = {
    "client": "Gets arms and records events, nothing more. Safe in a web page or an app.",
    "server": "Also reads how experiments are set up, for local evaluation. Keep it secret.",
    "admin": "Can create, change and stop experiments through the API. Keep it secret.",
}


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


@admin.register(ApiKey)
class ApiKeyAdmin(ListAdmin):
    title = "API keys"
    search_fields = ["name", "prefix"]
    routes = [
        ("changelist", "", "overview", "view"),
        ("add", "add/", "create", "add"),
        ("change", "<int:pk>/change/", "edit", "change"),
        ("revoke", "<int:pk>/revoke/", "revoke", "change"),
    ]

    def overview(self, request: HttpRequest) -> HttpResponse:
        rows = ApiKey.objects.order_by(F("revoked_at").desc(nulls_first=True), "-created_at")
        return self.listing(request, "access/keys.html", rows)

    def create(self, request: HttpRequest) -> HttpResponse:
        """The secret is in this one reply, and is kept nowhere, not even in the session."""
        form = KeyForm(request.POST or None)
        if self.has_change_permission(request):
            form.scopes = SCOPES
        if form.is_valid():
            name, scope, origins = (form.cleaned_data[n] for n in ("name", "scope", "origins"))
            origins = origins if scope == ApiKey.Scope.CLIENT else []
            with errors_shown_on(form):
                actor = request.user.get_username()
                key, secret = keys.create_key(name, scope, actor, timezone.now(), origins)
                return self.page(
                    request, "access/key_created.html", f"Your key for {key}", secret=secret
                )
        return self.page(request, "access/key.html", "New API key", form=form)

    def edit(self, request: HttpRequest, pk: int) -> HttpResponse:
        key = get_object_or_404(ApiKey, pk=pk)
        form = OriginsForm(request.POST or None, initial={"origins": key.origins})
        if form.is_valid():
            with errors_shown_on(form):
                origins, actor = form.cleaned_data["origins"], request.user.get_username()
                keys.set_origins(key, origins, actor, timezone.now())
                return self.done(request, f"Saved the sites that may use {key}.")
        return self.page(request, "forms/form.html", key.name, form=form)

    def revoke(self, request: HttpRequest, pk: int) -> HttpResponse:
        key = get_object_or_404(ApiKey, pk=pk)
        if request.method == "POST":
            keys.revoke_key(key, request.user.get_username(), timezone.now())
            return self.done(request, f"Revoked {key}.")
        consequence = (
            f"Whatever uses {key.prefix}… is refused from now on: it falls back to its default arm "
            "and its events are lost. This cannot be undone, so put a new key in place first."
        )
        context = {"consequence": consequence, "verb": "Revoke"}
        return self.page(request, "forms/confirm.html", f"Revoke {key}?", **context)
