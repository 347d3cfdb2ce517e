import os
import shutil

import pytest
from django.test import Client
from hypothesis import settings

from experiments.access.roles import ADMINISTRATOR, PRODUCT_MANAGER, VIEWER
from experiments.database import change_signal
from experiments.serving import cache
from tests.admin.people import signed_in
from tests.factories import make_key

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _forget_rolled_back_experiments():
    change_signal._renew()
    cache._current = None  # tests that fix a salt would pass for one experiment


class Api(Client):
    """A client that holds a key and posts JSON."""

    def __init__(self, key):
        super().__init__(headers={"Authorization": f"Bearer {key}"})

    def post(self, path, data=None, content_type="application/json", **extra):
        return super().post(path, "" if data is None else data, content_type, **extra)

    def patch(self, path, data, content_type="application/json", **extra):
        return super().patch(path, data, content_type, **extra)


@pytest.fixture
def api_as(db):
    return lambda scope, **options: Api(make_key(scope, **options))


@pytest.fixture
def api(api_as):
    return api_as("admin")


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium from the PATH. Playwright's event loop would trip Django's async guard."""
    from playwright.sync_api import sync_playwright

    os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield chromium
        chromium.close()
    del os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"]


@pytest.fixture
def run_tasks():
    """Celery tasks run at once, in this process."""
    from experiments.jobs.broker import app

    app.conf.update(task_always_eager=True, task_eager_propagates=True)
    yield
    app.conf.update(task_always_eager=False, task_eager_propagates=False)


@pytest.fixture
def viewer(db):
    return signed_in(VIEWER, "vera")


@pytest.fixture
def manager(db):
    return signed_in(PRODUCT_MANAGER, "pam")


@pytest.fixture
def administrator(db):
    return signed_in(ADMINISTRATOR, "ada")
