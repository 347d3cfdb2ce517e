"""The mail server, if there is one."""

from .environment import env

MANYARM_SENDS_EMAIL = bool(env.str("EMAIL_URL", ""))
if MANYARM_SENDS_EMAIL:
    globals().update(env.email_url("EMAIL_URL"))
EMAIL_TIMEOUT = 15
DEFAULT_FROM_EMAIL = env.str("MANYARM_EMAIL_FROM", "Manyarm <manyarm@localhost>")
