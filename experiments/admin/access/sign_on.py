"""Signing in through an OpenID Connect provider: the code flow with PKCE, by Authlib."""

import logging
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache

from experiments.access.sign_on import VERIFYING_CLAIMS, user_for
from experiments.errors import Refused

View = Callable[[HttpRequest], HttpResponse]
logger = logging.getLogger(__name__)


@cache
def _client(issuer: str, client_id: str, client_secret: str) -> Any:
    from authlib.integrations.django_client import OAuth

    return OAuth().register(
        "provider",
        client_id=client_id,
        client_secret=client_secret,
        server_metadata_url=f"{issuer}/.well-known/openid-configuration",
        client_kwargs={
            "scope": "openid email profile",
            "code_challenge_method": "S256",
            "default_timeout": 10,
        },
    )


def _provider() -> Any:
    return _client(
        settings.MANYARM_OIDC_ISSUER,
        settings.MANYARM_OIDC_CLIENT_ID,
        settings.MANYARM_OIDC_CLIENT_SECRET,
    )


def _explaining_failures(view: View) -> View:
    @never_cache
    @wraps(view)
    def explained(request: HttpRequest) -> HttpResponse:
        if not settings.MANYARM_OIDC_ISSUER:
            raise Http404
        from authlib.common.errors import AuthlibBaseError
        from requests import RequestException

        try:
            return view(request)
        except Refused as error:
            status, reason = 403, str(error)
        except AuthlibBaseError as error:
            logger.warning("Single sign-on failed: %.60r.", error.error)
            status, reason = 403, "The log-in was cancelled, took too long or was not accepted."
        except RequestException as error:
            logger.error("The sign-on provider cannot be reached: %s", error)
            status, reason = 502, "The provider cannot be reached. Try again in a moment."
        context = {"title": "You are not logged in", "reason": reason}
        return render(request, "access/sign_on_failed.html", context, status=status)

    return explained


@_explaining_failures
def begin_sign_on(request: HttpRequest) -> HttpResponse:
    wanted = request.GET.get("next", "")
    is_ours = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None)
    request.session["after_sign_on"] = wanted if is_ours else reverse("admin:index")
    return _provider().authorize_redirect(request, settings.MANYARM_URL + reverse("sign_on_done"))


@_explaining_failures
def finish_sign_on(request: HttpRequest) -> HttpResponse:
    token = _provider().authorize_access_token(request)
    if "id_token" not in token:
        raise Refused("The provider did not say who you are. It must allow the openid scope.")
    claims = token["userinfo"]
    is_thin = not any(name in claims for name in VERIFYING_CLAIMS)
    if is_thin and _provider().server_metadata.get("userinfo_endpoint"):
        # Some providers keep the ID token thin. Authlib checks that this is the same person.
        # The token's address is dropped, so that UserInfo vouches only for its own.
        claims = {**claims, "email": None, **_provider().userinfo(token=token)}
    user = user_for(claims, timezone.now())
    wanted = request.session.pop("after_sign_on", reverse("admin:index"))
    auth.login(request, user, "django.contrib.auth.backends.ModelBackend")
    return redirect(wanted)
