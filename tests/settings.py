"""The product's own settings, in a throw-away data directory."""

import atexit
import os
import shutil
import tempfile

os.environ["MANYARM_DATA_DIR"] = tempfile.mkdtemp(prefix="manyarm-tests-")
os.environ["MANYARM_SECRET_KEY"] = "a secret for tests"
atexit.register(shutil.rmtree, os.environ["MANYARM_DATA_DIR"], ignore_errors=True)

from manyarm.settings import *  # noqa: E402, F403
from manyarm.settings import DATABASES, MANYARM_DATA_DIR  # noqa: E402

if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # A file, since threads cannot write to one in-memory database at once.
    DATABASES["default"]["TEST"] = {"NAME": str(MANYARM_DATA_DIR / "test.sqlite3")}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
CELERY_BROKER_URL = "memory://"
os.environ.pop("CELERY_BROKER_URL", None)  # Celery prefers the variable to the setting
WHITENOISE_AUTOREFRESH = True
