"""The mail server, if there is one."""

from urllib.parse import unquote, urlsplit

from django.core.exceptions import ImproperlyConfigured

from .environment import env

_PORTS = {"smtp": 25, "smtp+tls": 587, "smtp+ssl": 465, "smtps": 465}
_url = env.str("EMAIL_URL", "").strip()

MANYARM_SENDS_EMAIL = bool(_url)
if _url:
    # Not env.email_url: it has no default ports, and tries STARTTLS for smtps on port 465.
    try:
        _server = urlsplit(_url)
        EMAIL_PORT = _server.port or _PORTS[_server.scheme]
        if _server.scheme not in _PORTS or not _server.hostname:
            raise ValueError
    except (KeyError, ValueError):
        raise ImproperlyConfigured(
            "EMAIL_URL must look like smtp://host:25, smtp+tls://user:password@host:587 or "
            "smtp+ssl://user:password@host:465, with any @, / or # in the user name or password "
            "percent-encoded. Leave it unset to keep reports in the admin only."
        ) from None
    EMAIL_HOST = _server.hostname
    EMAIL_HOST_USER = unquote(_server.username or "")
    EMAIL_HOST_PASSWORD = unquote(_server.password or "")
    EMAIL_USE_SSL = _server.scheme == "smtp+ssl" or (_server.scheme, EMAIL_PORT) == ("smtps", 465)
    EMAIL_USE_TLS = _server.scheme != "smtp" and not EMAIL_USE_SSL

EMAIL_TIMEOUT = 15
DEFAULT_FROM_EMAIL = env.str("MANYARM_EMAIL_FROM", "") or "Manyarm <manyarm@localhost>"
