"""Pages for people who are not signed in: logging in, asking for a password link, using one."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.admin.forms import AdminAuthenticationForm
from django.contrib.auth.models import User
from django.contrib.auth.views import PasswordResetConfirmView
from django.http import HttpRequest, HttpResponse
from django.urls import path, reverse_lazy
from django.utils import timezone

from experiments.access import people
from experiments.admin.pages import render_page

from . import sign_on
from .throttling import remember_browser


class ResetForm(forms.Form):
    email = forms.EmailField(
        label="Email address", widget=forms.EmailInput({"autocomplete": "email"})
    )


class LoginForm(AdminAuthenticationForm):
    def clean_username(self) -> str:
        # Before the password is tried, so that all spellings share one count of failures.
        return people.stored_username(self.cleaned_data["username"])


admin.site.login_form = LoginForm


def log_in(request: HttpRequest) -> HttpResponse:
    response = admin.site.login(request, {"offers_sign_on": bool(settings.MANYARM_OIDC_ISSUER)})
    if request.user.is_authenticated:
        remember_browser(response, request.user.get_username())
    return response


def ask_for_link(request: HttpRequest) -> HttpResponse:
    """The reply is the same whether or not the address has an account."""
    form = ResetForm(request.POST or None)
    if sent := settings.MANYARM_SENDS_EMAIL and form.is_valid():
        people.request_reset(form.cleaned_data["email"], timezone.now())
    return render_page(request, "access/reset.html", "Reset your password", form=form, sent=sent)


class SetPassword(PasswordResetConfirmView):
    template_name = "access/set_password.html"
    success_url = reverse_lazy("admin:index")

    def get_user(self, uidb64: str) -> User | None:
        user = super().get_user(uidb64)
        return user if user and user.is_active else None

    def form_valid(self, form: Any) -> HttpResponse:
        response = super().form_valid(form)
        people.password_was_set(form.user, timezone.now())
        remember_browser(response, form.user.get_username())
        messages.success(self.request, f"Your password is set. Log in as {form.user}.")
        return response

    def render_to_response(self, context: dict[str, Any], **options: Any) -> HttpResponse:
        shown = {"form": context["form"], "person": self.user if self.validlink else None}
        return render_page(self.request, self.template_name, "Set your password", **shown)


urlpatterns = [
    path("admin/login/", log_in),
    path("admin/password/", ask_for_link, name="admin_password_reset"),
    path("admin/password/<uidb64>/<token>/", SetPassword.as_view(), name="password_reset_confirm"),
    path("sso/begin", sign_on.begin_sign_on, name="sign_on"),
    path("sso/callback", sign_on.finish_sign_on, name="sign_on_done"),
]
