"""The secret, the public address and what follows from it."""

from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from manyarm.data_directory import secret_path

from .environment import env

DEBUG = False
SECRET_KEY = env.str("MANYARM_SECRET_KEY", "") or (
    secret_path().read_text() if secret_path().exists() else ""
)

MANYARM_URL = env.str("MANYARM_URL", "http://127.0.0.1:8000").rstrip("/")
_address = urlsplit(MANYARM_URL)
if _address.scheme not in ("http", "https") or not _address.hostname or _address.path:
    raise ImproperlyConfigured(
        f"MANYARM_URL is {MANYARM_URL!r}. Set the address that people open, with no path, "
        "such as https://manyarm.example.com."
    )
ALLOWED_HOSTS = [
    _address.hostname,
    "localhost",
    "127.0.0.1",
    "[::1]",
    *env.list("MANYARM_ALLOWED_HOSTS", default=[]),
]
CSRF_TRUSTED_ORIGINS = [MANYARM_URL]

if _address.scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = [r"^healthz"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

# Cookies ignore ports, so Django's default names would clash with the user's own application.
SESSION_COOKIE_NAME = "manyarm_session"
CSRF_COOKIE_NAME = "manyarm_csrf"

AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
