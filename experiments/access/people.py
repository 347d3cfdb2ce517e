"""Adding and changing people, and the links with which they set a password."""

import logging
import secrets
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import Any

from axes.utils import reset as forget_failures
from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.auth.tokens import default_token_generator
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.core.mail import send_mail
from django.db import transaction
from django.urls import reverse
from django.utils.http import urlsafe_base64_encode

from experiments.audit import Kind, record_activity
from experiments.edits import changes_between
from experiments.errors import Refused
from experiments.models import PasswordRequest

from .roles import ROLES, administrators, give_role, role_of

DETAILS = ("username", "first_name", "last_name", "email", "is_active")
RESET_INTERVAL = timedelta(minutes=5)
logger = logging.getLogger(__name__)


def describe_person(user: User) -> dict[str, Any]:
    role = role_of(user)
    return {name: getattr(user, name) for name in DETAILS} | {"role": role.name if role else None}


@transaction.atomic
def add_person(values: Mapping[str, Any], actor: str, now: datetime) -> User:
    """Nobody knows the first password: the person sets their own through `password_path`."""
    _lock_everyone()
    user = User(**{name: values[name] for name in DETAILS if name in values})
    user.set_password(secrets.token_urlsafe())
    user.full_clean()
    _refuse_twin(user, DETAILS)
    give_role(user, ROLES[values["role"]])
    text = f"Added {user} as {values['role'].lower()}."
    record_activity(None, Kind.PERSON_ADDED, text, actor, now)
    return user


@transaction.atomic
def edit_person(
    user_id: int,
    values: Mapping[str, Any],
    actor: str,
    now: datetime,
    *,
    seen: Mapping[str, Any] | None = None,
) -> User:
    user = _lock_everyone()[user_id]
    before = describe_person(user)
    changes = {name: [before[name], values[name]] for name in changes_between(before, values, seen)}
    for name in changes.keys() & DETAILS:
        setattr(user, name, values[name])
    user.full_clean()
    _refuse_twin(user, changes)
    if "is_active" in changes:
        _end_sessions_and_links(user, now)
    user.save()
    if "role" in changes:
        give_role(user, ROLES[values["role"]])
    if not administrators().exists():
        raise Refused("This is the only administrator. Make someone else one first.")
    if changes:
        text = f"Changed the account {user}."
        record_activity(None, Kind.PERSON_EDITED, text, actor, now, changes)
    return user


def _lock_everyone() -> dict[int, User]:
    """Or two administrators could each demote the other, or add the same person, at once."""
    return User.objects.select_for_update(no_key=True).order_by("pk").in_bulk()


def _refuse_twin(user: User, changed: Collection[str]) -> None:
    """Only what changed is checked, so that twins that 0.1.0 stored can still be edited."""
    for field, label in (("email", "email address"), ("username", "user name")):
        if field in changed and (value := getattr(user, field)):
            for other in _matching_in_any_case(field, value):
                if other != user:
                    message = f"An account with this {label} already exists: {other}."
                    raise ValidationError({field: message})


def _matching_in_any_case(field: str, value: str) -> list[User]:
    # Not `iexact`, which on SQLite knows only ASCII.
    return [user for user in User.objects.all() if getattr(user, field).lower() == value.lower()]


def stored_username(typed: str) -> str:
    """Letter case matters only between twins that 0.1.0 stored."""
    users = _matching_in_any_case("username", typed)
    names = [user.username for user in users if user.is_active]
    if typed in (user.username for user in users):
        return typed
    return names[0] if len(names) == 1 else typed.lower()


def _end_sessions_and_links(user: User, now: datetime) -> None:
    for session in Session.objects.filter(expire_date__gt=now):
        if session.get_decoded().get(SESSION_KEY) == str(user.pk):
            session.delete()
    # A password link is signed over the second of the last log-in, so moving that voids it.
    user.last_login = (user.last_login or user.date_joined) + timedelta(seconds=1)


def password_path(user: User) -> str:
    """Works once, for PASSWORD_RESET_TIMEOUT."""
    parts = [urlsafe_base64_encode(str(user.pk).encode()), default_token_generator.make_token(user)]
    return reverse("password_reset_confirm", args=parts)


def email_password_link(user: User) -> bool:
    """Whether a mail server took it. The address in it is ours, never one from a request."""
    if not (settings.MANYARM_SENDS_EMAIL and user.email):
        return False
    days = settings.PASSWORD_RESET_TIMEOUT // (24 * 3600)
    text = (
        f"Your user name for Manyarm is {user.username}. Set your password here:\n\n"
        f"{settings.MANYARM_URL}{password_path(user)}\n\n"
        f"The link works once, for {days} days. If you did not expect it, ignore this message."
    )
    try:
        send_mail("Set your Manyarm password", text, None, [user.email])
    except OSError as error:
        logger.warning("Could not email a password link to %s: %s", user.username, error)
        return False
    return True


def request_reset(email: str, now: datetime) -> None:
    """Anyone may ask, so each account gets at most one message in RESET_INTERVAL.

    An account without a password logs in by single sign-on, which a link must not get around.
    """
    recent = PasswordRequest.objects.filter(requested_at__gt=now - RESET_INTERVAL)
    for user in User.objects.filter(email__iexact=email, is_active=True):
        if user.has_usable_password() and not recent.filter(user=user).exists():
            PasswordRequest.objects.update_or_create(user=user, defaults={"requested_at": now})
            text = f"A password link was requested for {user}."
            record_activity(None, Kind.RESET_REQUESTED, text, user.username, now)
            email_password_link(user)


def password_was_set(user: User, now: datetime) -> None:
    forget_failures(username=user.username)
    record_activity(None, Kind.PASSWORD_SET, "Set a new password.", user.username, now)
