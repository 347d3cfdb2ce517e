"""The admin's theme, navigation and sign-in."""

LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"

AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]

UNFOLD = {"SITE_TITLE": "Manyarm", "SITE_HEADER": "Manyarm", "SITE_URL": None}
