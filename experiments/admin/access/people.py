"""The pages for people. One role a person stands in for Django's groups and permissions."""

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect

from experiments.access import people
from experiments.access.roles import PRODUCT_MANAGER, ROLES
from experiments.admin.forms.editing import EditingForm
from experiments.admin.forms.fields import Text
from experiments.admin.forms.refusals import errors_shown_on
from experiments.admin.forms.submissions import acted
from experiments.admin.lists import Section, confirm, finish_in, render_list
from experiments.admin.pages import actor_and_time, posted, render_page
from experiments.audit import Kind, record_activity

PEOPLE = Section("People", "admin:auth_user_changelist")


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


class EditPersonForm(PersonForm, EditingForm):
    def __init__(self, data: QueryDict | None, person: User) -> None:
        super().__init__(data)
        self.recall(f"person {person.pk}", people.describe_person(person))
        self.initial = dict(self.seen)


def list_people(request: HttpRequest) -> HttpResponse:
    rows = User.objects.prefetch_related("groups").order_by("-is_active", "username")
    searched = ["username", "first_name", "last_name", "email"]
    return render_list(request, PEOPLE, "access/people.html", rows, *searched)


def add_person(request: HttpRequest) -> HttpResponse:
    form = PersonForm(request.POST or None, initial={"role": PRODUCT_MANAGER.name})
    if form.is_valid():
        with errors_shown_on(form):
            values = form.cleaned_data | {"is_active": True}
            person = people.add_person(values, *actor_and_time(request))
            return _show_link(request, person, f"{person} is added")
    return render_page(
        request, "access/person.html", "Add a person", section=PEOPLE, form=form, roles=ROLES
    )


def edit_person(request: HttpRequest, pk: int) -> HttpResponse:
    person = get_object_or_404(User, pk=pk)
    form = EditPersonForm(posted(request), person)
    if form.is_valid():
        with errors_shown_on(form):
            changes = {name: form.cleaned_data[name] for name in form.changed_data}
            person = people.edit_person(pk, changes, *actor_and_time(request), seen=form.seen)
            if person == request.user and not person.has_perm("auth.view_user"):
                return redirect("admin:index")
            return finish_in(request, PEOPLE, f"Saved {person}.")
    context = {"section": PEOPLE, "form": form, "roles": ROLES, "person": person}
    title = person.get_full_name() or str(person)
    return render_page(request, "access/person.html", title, **context)


def make_password_link(request: HttpRequest, pk: int) -> HttpResponse:
    person = get_object_or_404(User, pk=pk)
    if not person.is_active:
        messages.error(request, f"{person} cannot log in. Tick “Can log in” and save first.")
        return redirect("admin:auth_user_change", pk)
    if request.method == "POST":
        text = f"Made a password link for {person}."
        record_activity(None, Kind.PASSWORD_LINK, text, *actor_and_time(request))
        return _show_link(request, person, f"A password link for {person}")
    consequence = "Whoever opens it can set their password. Until then the old one still works."
    question = f"Make a password link for {person}?"
    return confirm(request, question, consequence, "Make the link", section=PEOPLE, harmless=True)


def _show_link(request: HttpRequest, person: User, title: str) -> HttpResponse:
    page = render_page(
        request,
        "access/password_link.html",
        title,
        section=PEOPLE,
        person=person,
        link=request.build_absolute_uri(people.password_path(person)),
        emailed=people.email_password_link(person),
    )
    return acted(page, then=PEOPLE.url)
