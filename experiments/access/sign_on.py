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


@transaction.atomic
def user_for(claims: Mapping[str, Any], now: datetime) -> User:
    key = {"issuer": settings.MANYARM_OIDC_ISSUER, "subject": claims["sub"]}
    if identity := Identity.objects.filter(**key).first():
        user = identity.user
    else:
        # Some providers let people type any address, so an unverified one counts for nothing.
        verified = claims.get("email_verified") in (True, "true")
        email = str(claims.get("email") or "") if verified else ""
        user = _holder_of(email) or _new_viewer(claims, email, now)
        Identity.objects.create(user=user, **key)
        record_activity(None, Kind.SIGNED_ON, f"{user} first used single sign-on.", ACTOR, now)
    if not (user.is_active and user.is_staff):
        raise Refused("Your account here is switched off. Ask an administrator.")
    return user


def _holder_of(email: str) -> User | None:
    # Beyond ASCII, two different addresses can be equal when their case is ignored.
    lookup = "email__iexact" if email.isascii() else "email"
    users = list(User.objects.filter(**{lookup: email})) if email else []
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
