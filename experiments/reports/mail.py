"""Email, by SMTP."""

import smtplib
from contextlib import suppress
from email.utils import parseaddr

from django.conf import settings
from django.core.mail import EmailMultiAlternatives, get_connection
from django.utils.encoding import force_str, punycode
from django.utils.text import Truncator

from experiments.jobs.runs import GiveUp, TryAgain
from experiments.models.reports import Delivery

from . import rendering
from .addresses import topic_of, unsubscribe_url
from .content import Content, one_line

MAX_SUBJECT = 200


def compose(content: Content, delivery: Delivery) -> EmailMultiAlternatives:
    link = unsubscribe_url(delivery.recipient, topic_of(delivery.message))
    domain = parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2]
    email = EmailMultiAlternatives(
        # A client would decode a name that looks like =?utf-8?q?...?= into other text.
        Truncator(content.subject.replace("=?", "= ?")).chars(MAX_SUBJECT),
        rendering.as_text(content, link),
        to=[delivery.recipient],
        headers={
            "Message-ID": f"<{delivery.uuid}@{punycode(domain)}>",
            "List-Unsubscribe": f"<{link}>",
            "List-Unsubscribe-Post": "List-Unsubscribe=One-Click",
            "Auto-Submitted": "auto-generated",
        },
    )
    email.attach_alternative(rendering.as_html(content, link), "text/html")
    email.attach(rendering.csv_name(content), rendering.as_csv(content), "text/csv")
    return email


def send(content: Content, delivery: Delivery) -> None:
    email, server = compose(content, delivery), get_connection()
    try:
        server.open()
        server.send_messages([email])
    except smtplib.SMTPRecipientsRefused as error:
        ((code, text),) = error.recipients.values()
        raise (GiveUp if code >= 500 else TryAgain)(_answer(code, text)) from None
    except smtplib.SMTPAuthenticationError:
        raise TryAgain("The mail server refused the user name or password in EMAIL_URL.") from None
    except smtplib.SMTPResponseException as error:
        final = isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 500
        raise (GiveUp if final else TryAgain)(_answer(error.smtp_code, error.smtp_error)) from None
    except OSError as error:
        cause = str(error.strerror or error).rstrip(".")
        raise TryAgain(f"Could not use the mail server: {cause}. Check EMAIL_URL.") from None
    finally:
        # Once the server has accepted the message, a failed goodbye must not send it again.
        with suppress(OSError):
            server.close()


def _answer(code: int, text: str | bytes) -> str:
    words = one_line(force_str(text, errors="replace").replace("\0", ""))
    return f"The mail server answered {code}: {words[:300]}"
