"""Which user a provider's verified claims stand for."""

import re
from collections.abc import Mapping
from datetime import datetime
from itertools import count
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction

from experiments.audit import Kind, record_activity
from experiments.errors import Refused
from experiments.models.identities import Identity

from .roles import VIEWER, give_role

ACTOR = "Single sign-on"
GOOGLE = "https://accounts.google.com"
# The standard claim, and Microsoft Entra's: "the owner of the address's domain is verified".
VERIFYING_CLAIMS = ("email_verified", "xms_edov")


@transaction.atomic
def user_for(claims: Mapping[str, Any], now: datetime) -> User:
    email = _verified_address(claims)
    if settings.MANYARM_OIDC_ISSUER == GOOGLE and not _is_managed_by_google(email, claims):
        raise Refused(
            "This Google account is not managed by the organisation that owns its address. "
            "Use your work account, or log in with a password."
        )
    key = {"issuer": settings.MANYARM_OIDC_ISSUER, "subject": claims["sub"]}
    if identity := Identity.objects.filter(**key).first():
        user = identity.user
    else:
        user = _holder_of(email) or _new_viewer(claims, email, now)
        Identity.objects.create(user=user, **key)
        record_activity(None, Kind.SIGNED_ON, f"{user} first used single sign-on.", ACTOR, now)
    if not (user.is_active and user.is_staff):
        raise Refused("Your account here is switched off. Ask an administrator.")
    return user


def _verified_address(claims: Mapping[str, Any]) -> str:
    """Some providers let people type any address, so an unverified one counts for nothing."""
    marks = [str(claims[name]).lower() for name in VERIFYING_CLAIMS if name in claims]
    verified = marks and all(mark in ("true", "1") for mark in marks)
    return str(claims.get("email") or "") if verified else ""


def _is_managed_by_google(email: str, claims: Mapping[str, Any]) -> bool:
    """A personal Google account stays "verified" for an address long after losing its mailbox.

    Only Gmail and Workspace accounts, whose `hd` names their organisation, prove who has it now.
    """
    domain = email.rpartition("@")[2].lower()
    if domain in ("gmail.com", "googlemail.com"):
        return True
    organisation = str(claims.get("hd") or "").lower()
    return bool(email) and organisation in (domain, *settings.MANYARM_OIDC_DOMAINS)


def _holder_of(email: str) -> User | None:
    # Beyond ASCII, two different addresses can be equal when their case is ignored.
    lookup = "email__iexact" if email.isascii() else "email"
    users = list(User.objects.filter(**{lookup: email})) if email else []
    users = [user for user in users if user.is_active] or users
    taken = Identity.objects.filter(user__in=users, issuer=settings.MANYARM_OIDC_ISSUER)
    if len(users) > 1 or taken.exists():
        raise Refused(
            "Another account here has your email address. Ask an administrator to change it."
        )
    return users[0] if users else None


def _new_viewer(claims: Mapping[str, Any], email: str, now: datetime) -> User:
    domains = settings.MANYARM_OIDC_DOMAINS
    if "*" not in domains and email.rpartition("@")[2].lower() not in domains:
        raise Refused(
            "Only people with a verified email address of this organisation can join. "
            "Ask an administrator to add you."
        )
    wanted = email or str(claims.get("preferred_username") or "").partition("@")[0]
    stem = re.sub(r"[^\w.@+-]", "", wanted)[:140] or "person"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    user = User.objects.create_user(
        next(name for name in names if not User.objects.filter(username__iexact=name).exists()),
        email,
        first_name=str(claims.get("given_name") or "")[:150],
        last_name=str(claims.get("family_name") or "")[:150],
        date_joined=now,
    )
    give_role(user, VIEWER)
    return user
