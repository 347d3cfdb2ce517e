"""Single sign-on by OpenID Connect, which is off until an issuer is set."""

from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from .environment import env

MANYARM_OIDC_ISSUER = env.str("MANYARM_OIDC_ISSUER", "").strip().rstrip("/")
MANYARM_OIDC_CLIENT_ID = env.str("MANYARM_OIDC_CLIENT_ID", "")
MANYARM_OIDC_CLIENT_SECRET = env.str("MANYARM_OIDC_CLIENT_SECRET", "")
MANYARM_OIDC_DOMAINS = env.str("MANYARM_OIDC_DOMAINS", "").lower().replace(",", " ").split()

_needed = {
    "MANYARM_OIDC_ISSUER": "the provider's address, such as https://accounts.google.com",
    "MANYARM_OIDC_CLIENT_ID": "the id that the provider gave this application",
    "MANYARM_OIDC_CLIENT_SECRET": "the secret that the provider gave this application",
    # No default: with a public provider, "anyone who can sign in there" is the whole world.
    "MANYARM_OIDC_DOMAINS": "the email domains whose people may join, such as example.com, "
    "or * for everyone whom the provider lets in",
}
_missing = [name for name in _needed if not globals()[name]]
if 0 < len(_missing) < len(_needed):
    raise ImproperlyConfigured(
        f"Single sign-on is only partly set up. Set {_missing[0]} to {_needed[_missing[0]]}."
    )
if MANYARM_OIDC_ISSUER and not MANYARM_OIDC_ISSUER.startswith("https://"):
    _issuer = urlsplit(MANYARM_OIDC_ISSUER)
    if _issuer.scheme != "http" or _issuer.hostname not in ("localhost", "127.0.0.1", "::1"):
        raise ImproperlyConfigured("MANYARM_OIDC_ISSUER must start with https://.")
