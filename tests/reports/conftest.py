import pytest

from tests.reports.receivers import mail_server, web_receiver


@pytest.fixture(autouse=True)
def _pretend_there_is_a_mail_server(settings):
    settings.MANYARM_SENDS_EMAIL = True
    settings.MANYARM_TICK_SECONDS = 60


@pytest.fixture
def smtp(settings):
    with mail_server() as mailbox:
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", mailbox.port
        yield mailbox


@pytest.fixture
def receiver():
    with web_receiver() as server:
        yield server
