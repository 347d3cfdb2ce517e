"""The pages for people. One role a person stands in for Django's groups and permissions."""

from django import forms
from django.conf import settings
from django.contrib import admin
from django.contrib.auth import admin as stock_pages  # noqa: F401 (registers what we replace)
from django.contrib.auth.models import Group, User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone

from experiments.access import people
from experiments.access.roles import PRODUCT_MANAGER, ROLES, role_of
from experiments.admin.forms.fields import Text
from experiments.admin.forms.lists import ListAdmin
from experiments.admin.forms.refusals import errors_shown_on
from experiments.admin.forms.seen import seal, unseal
from experiments.audit import record_activity

admin.site.unregister([Group, User])


class PersonForm(forms.Form):
    first_name = Text("First name", max_length=150)
    last_name = Text("Last name", max_length=150)
    email = forms.EmailField(
        label="Email address",
        help_text="For password links, and alerts about the experiments they own.",
        required=False,
    )
    username = Text("User name", "What they log in with. Empty uses the email address.")
    role = forms.ChoiceField(choices=[(name, name) for name in ROLES])
    is_active = forms.BooleanField(
        label="Can log in",
        help_text="Untick this when someone leaves. What they did stays in the history.",
        required=False,
    )

    def clean_username(self) -> str:
        if username := self.cleaned_data["username"] or self.cleaned_data.get("email"):
            return username
        raise forms.ValidationError("Give a user name or an email address.")


@admin.register(User)
class PersonAdmin(ListAdmin):
    title = "People"
    search_fields = ["username", "first_name", "last_name", "email"]
    routes = [
        ("changelist", "", "overview", "view"),
        ("add", "add/", "create", "add"),
        ("change", "<int:pk>/change/", "edit", "change"),
        ("password", "<int:pk>/password/", "password", "change"),
    ]

    def overview(self, request: HttpRequest) -> HttpResponse:
        rows = User.objects.prefetch_related("groups").order_by("-is_active", "username")
        context = self.page_of(request, rows)
        for person in context["rows"]:
            person.role = role_of(person)
        return self.page(request, "access/people.html", self.title, **context)

    def create(self, request: HttpRequest) -> HttpResponse:
        form = PersonForm(request.POST or None, initial={"role": PRODUCT_MANAGER.name})
        if form.is_valid():
            with errors_shown_on(form):
                values = form.cleaned_data | {"is_active": True}
                person = people.add_person(values, request.user.get_username(), timezone.now())
                return self._link(request, person, f"{person} is added")
        return self.page(request, "access/person.html", "Add a person", form=form, roles=ROLES)

    def edit(self, request: HttpRequest, pk: int) -> HttpResponse:
        person = get_object_or_404(User, pk=pk)
        seen = unseal(request) if request.method == "POST" else people.describe_person(person)
        form = PersonForm(request.POST or None, initial=seen)
        if form.is_valid():
            with errors_shown_on(form):
                changes = {name: form.cleaned_data[name] for name in form.changed_data}
                person = people.edit_person(
                    pk, changes, request.user.get_username(), timezone.now()
                )
                if person == request.user and not person.has_perm("auth.view_user"):
                    return redirect("admin:index")
                return self.done(request, f"Saved {person}.")
        context = {"form": form, "roles": ROLES, "person": person, "seen": seal(request, seen)}
        return self.page(
            request, "access/person.html", person.get_full_name() or str(person), **context
        )

    def password(self, request: HttpRequest, pk: int) -> HttpResponse:
        person = get_object_or_404(User, pk=pk)
        if request.method == "POST":
            text = f"Made a password link for {person}."
            record_activity(
                None, "password_link", text, request.user.get_username(), timezone.now()
            )
            return self._link(request, person, f"A password link for {person}")
        consequence = "Whoever opens it can set their password. Until then the old one still works."
        context = {"consequence": consequence, "verb": "Make the link", "harmless": True}
        return self.page(
            request, "forms/confirm.html", f"Make a password link for {person}?", **context
        )

    def _link(self, request: HttpRequest, person: User, title: str) -> HttpResponse:
        return self.page(
            request,
            "access/password_link.html",
            title,
            person=person,
            link=request.build_absolute_uri(people.password_path(person)),
            emailed=people.email_password_link(person),
            can_email=settings.MANYARM_SENDS_EMAIL,
        )
