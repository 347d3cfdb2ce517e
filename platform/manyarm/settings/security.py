"""The secret, the public address and what follows from it."""

import re
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from manyarm.data_directory import generated_secret

from .environment import env

DEBUG = False
SECRET_KEY = env.str("MANYARM_SECRET_KEY", "") or generated_secret()
# These only decrypt channels: what they signed is void.
MANYARM_OLD_SECRET_KEYS = [
    secret for secret in (env.str("MANYARM_OLD_SECRET_KEY", ""), generated_secret()) if secret
]
if 0 < len(SECRET_KEY) < 16:
    raise ImproperlyConfigured(
        "MANYARM_SECRET_KEY is short enough to guess. Set what `openssl rand -hex 32` prints."
    )

MANYARM_URL = (env.str("MANYARM_URL", "") or "http://127.0.0.1:8000").rstrip("/")
if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?", MANYARM_URL):
    raise ImproperlyConfigured(
        f"MANYARM_URL is {MANYARM_URL!r}. Set the address that people open, with no path, "
        "such as https://manyarm.example.com."
    )
_address = urlsplit(MANYARM_URL)
ALLOWED_HOSTS = [
    re.sub(r":\d+$", "", _address.netloc),
    "localhost",
    "127.0.0.1",
    "[::1]",
    *env.str("MANYARM_ALLOWED_HOSTS", "").replace(",", " ").split(),
]
CSRF_TRUSTED_ORIGINS = [MANYARM_URL]

if _address.scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = [r"^healthz", r"^metrics$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

# Cookies ignore ports, so Django's default names would clash with the user's own application.
SESSION_COOKIE_NAME = "manyarm_session"
CSRF_COOKIE_NAME = "manyarm_csrf"

AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
