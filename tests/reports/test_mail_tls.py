"""Reports and password links, from EMAIL_URL to a real mail server that demands TLS."""

import runpy
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from aiosmtpd.smtp import AuthResult
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command

from experiments.access.people import email_password_link
from manyarm.settings import mail
from tests.certificates import Authority
from tests.reports.receivers import mail_server

pytestmark = [
    pytest.mark.django_db,
    pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH"),
]
SCHEMES = ("smtp+tls", "smtp+ssl")
HOST = "127.0.0.1"
EXPIRED = {"not_after": datetime(2020, 1, 1, tzinfo=UTC)}


@pytest.fixture
def authority(tmp_path, monkeypatch):
    authority = Authority(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.path))
    return authority


@pytest.fixture
def secure_mail(settings, monkeypatch):
    """Starts a mail server and points the settings at it. `logins` has what it was told."""

    @contextmanager
    def start(scheme, context, password="p%40ss%2Fword"):
        logins = []

        def check(server, session, envelope, mechanism, given):
            logins.append(tuple(given))
            return AuthResult(success=given.password == b"p@ss/word", handled=False)

        tls = {"tls_context" if scheme == "smtp+tls" else "ssl_context": context}
        # Willing to hear a password in clear, so that a client that gave one would be caught.
        options = {"authenticator": check, "auth_required": True, "auth_require_tls": False}
        with mail_server(require_starttls=True, **tls, **options) as mailbox:
            monkeypatch.setenv("EMAIL_URL", f"{scheme}://ana:{password}@{HOST}:{mailbox.port}")
            for name, value in runpy.run_path(mail.__file__, run_name=mail.__name__).items():
                if name.startswith("EMAIL_"):
                    setattr(settings, name, value)
            settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
            mailbox.logins = logins
            yield mailbox

    return start


def send_report():
    call_command("report", "--to", "bo@example.com")


def send_password_link():
    return email_password_link(User.objects.create_user("cy", "cy@example.com"))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_mail_arrives_over_tls_with_the_password_in_the_url(secure_mail, authority, scheme):
    with secure_mail(scheme, authority.server_context(HOST)) as mailbox:
        send_report()
        assert send_password_link()
    assert mailbox.recipients == ["bo@example.com", "cy@example.com"]
    assert mailbox.logins == [(b"ana", b"p@ss/word")] * 2


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("cause", ["unable to get local issuer", "mismatch", "expired"])
def test_a_server_with_a_wrong_certificate_is_told_nothing(
    secure_mail, authority, tmp_path_factory, scheme, cause
):
    stranger = Authority(tmp_path_factory.mktemp("stranger"))
    contexts = {
        "unable to get local issuer": stranger.server_context(HOST),
        "mismatch": authority.server_context("other.test"),
        "expired": authority.server_context(HOST, **EXPIRED),
    }
    with secure_mail(scheme, contexts[cause]) as mailbox:
        with pytest.raises(CommandError, match=f"certificate verify failed.*{cause}"):
            send_report()
        assert not send_password_link()
    assert (mailbox.logins, mailbox.messages) == ([], [])


def test_a_server_that_offers_no_starttls_is_told_nothing(secure_mail):
    with secure_mail("smtp+tls", None) as mailbox:
        with pytest.raises(CommandError, match="STARTTLS"):
            send_report()
        assert not send_password_link()
    assert (mailbox.logins, mailbox.messages) == ([], [])


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_wrong_password_is_named_as_the_cause(secure_mail, authority, scheme):
    with (
        secure_mail(scheme, authority.server_context(HOST), password="wrong"),
        pytest.raises(CommandError, match="refused the user name or password"),
    ):
        send_report()
