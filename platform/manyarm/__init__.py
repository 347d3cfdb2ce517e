"""The Django project: settings, URLs, WSGI, Celery and the command line."""

import os

# Celery puts the working directory first on the import path, where a user's own
# experiments/ folder would replace ours unless ours is already imported.
import experiments  # noqa: F401

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "manyarm.settings")
