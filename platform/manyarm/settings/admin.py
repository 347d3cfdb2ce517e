"""The admin's theme, navigation and sign-in."""

from datetime import timedelta

LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
PASSWORD_RESET_TIMEOUT = 3 * 24 * 3600

AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]

# By name and address together: behind a proxy everyone shares one address, and one person's
# typing must not lock out the rest.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = "experiments.admin.access.throttling.failure_limit"
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_RESET_ON_SUCCESS = True
AXES_LOCKOUT_CALLABLE = "experiments.admin.access.throttling.locked_out"
AXES_ENABLE_ADMIN = False

_INDIGO = {
    "50": "#eef2ff",
    "100": "#e0e7ff",
    "200": "#c7d2fe",
    "300": "#a5b4fc",
    "400": "#9aa5fa",
    "500": "#818cf8",
    "600": "#4f46e5",
    "700": "#4338ca",
    "800": "#3730a3",
    "900": "#312e81",
    "950": "#1e1b4b",
}

UNFOLD = {
    "SITE_TITLE": "Manyarm",
    "SITE_HEADER": "Manyarm",
    "SITE_URL": None,
    "SITE_ICON": "/static/manyarm/icon.svg",
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": "/static/manyarm/icon.svg"}],
    "DASHBOARD_CALLBACK": "experiments.admin.results.home.home",
    "SHOW_HISTORY": False,
    "COLORS": {"primary": _INDIGO},
    "SIDEBAR": {"navigation": "experiments.admin.navigation.sidebar"},
}
