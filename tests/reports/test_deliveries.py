import io
import re
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from standardwebhooks import Webhook, WebhookVerificationError

from experiments.errors import Refused
from experiments.models import Activity, Run
from experiments.models.reports import Delivery, Message, new_signing_secret
from experiments.reports import deliveries, outbound, schedules, sending
from tests.factories import LAUNCH
from tests.reports.helpers import csv_rows, make_channel, make_schedule, make_updated, work
from tests.reports.receivers import SECRET_PATH, web_receiver
from tests.servers import free_port

MINUTE = timedelta(minutes=1)
pytestmark = pytest.mark.django_db


def send(*channels, addresses=()):
    schedule = make_schedule(frequency="never", alerts=True, addresses=addresses, channels=channels)
    sending.send_report(schedule, LAUNCH)
    work(LAUNCH)


def states():
    return dict(Delivery.objects.values_list("recipient", "state"))


def test_an_email_has_html_text_a_csv_and_a_way_out(smtp):
    make_updated()
    send(addresses=["ana@example.com"])
    (email,) = smtp.messages
    link = email["List-Unsubscribe"].strip(" <>")
    for kind in ("html", "plain"):
        body = email.get_body([kind]).get_content()
        assert "Collecting: green leads" in body
        assert link in body
    (attachment,) = email.iter_attachments()
    rows = csv_rows(attachment.get_content())
    assert [(row["arm"], row["units"], row["total"]) for row in rows] == [
        ("control", "200", "20.0"),
        ("green", "200", "24.0"),
    ]
    assert str(Delivery.objects.get().uuid) in email["Message-ID"]


def test_a_webhook_verifies_with_its_secret_and_no_other(receiver):
    make_updated()
    channel = make_channel(receiver.url)
    send(channel)
    (request,) = receiver.requests
    payload = Webhook(channel.secret).verify(request.body, request.headers)
    assert (payload["type"], payload["data"]["experiments"][0]["key"]) == ("report", "checkout")
    with pytest.raises(WebhookVerificationError):
        Webhook(new_signing_secret()).verify(request.body, request.headers)


def test_a_receiver_that_is_down_for_three_tries_gets_it_on_the_fourth():
    port = free_port()
    send(make_channel(f"http://127.0.0.1:{port}/"))
    attempts = []
    for minutes in range(1, 7):
        work(LAUNCH + minutes * MINUTE)
        attempts.append(Delivery.objects.get().attempts)
    assert attempts == [2, 2, 3, 3, 3, 3]
    with web_receiver(port) as receiver:
        work(LAUNCH + 7 * MINUTE)
    delivery = Delivery.objects.get()
    assert (delivery.state, len(delivery.errors), len(receiver.requests)) == ("sent", 3, 1)


def test_a_repeat_has_the_same_id_and_body_though_the_results_have_moved(receiver):
    receiver.answers.append((500, {}, b""))
    send(make_channel(receiver.url))
    make_updated()
    work(LAUNCH + MINUTE)
    first, second = receiver.requests
    assert (first.headers["webhook-id"], first.body) == (second.headers["webhook-id"], second.body)


def test_slack_is_left_alone_for_as_long_as_it_asks(receiver):
    receiver.answers.append((429, {"Retry-After": "600"}, b"rate_limited"))
    send(make_channel(receiver.url, "slack"))
    work(LAUNCH + 9 * MINUTE)
    assert Delivery.objects.get().error == "Slack answered 429 rate_limited."
    work(LAUNCH + 10 * MINUTE)
    assert (len(receiver.requests), states()) == (2, {"Team slack": "sent"})


def test_one_bad_recipient_blocks_no_other(smtp, receiver):
    smtp.refusals = {"gone@example.com": "550 No such user", "full@example.com": "452 Full"}
    receiver.answers.append((404, {}, b"no_service"))
    addresses = ["gone@example.com", "full@example.com", "ana@example.com"]
    send(make_channel(receiver.url, "slack"), addresses=addresses)
    assert states() == dict(zip(addresses, ["failed", "waiting", "sent"], strict=True)) | {
        "Team slack": "failed"
    }
    assert "550: No such user" in Delivery.objects.get(recipient=addresses[0]).error
    smtp.refusals = {}
    work(LAUNCH + MINUTE)
    assert smtp.recipients == ["ana@example.com", "full@example.com"]


def test_it_fails_after_the_last_attempt_and_can_be_sent_again(receiver):
    receiver.answers += [(503, {}, b"")] * deliveries.MAX_ATTEMPTS
    send(make_channel(receiver.url))
    for day in range(1, 14):
        work(LAUNCH + timedelta(days=day))
    delivery, later = Delivery.objects.get(), LAUNCH + timedelta(days=20)
    assert (delivery.state, delivery.attempts) == ("failed", deliveries.MAX_ATTEMPTS)
    deliveries.send_again(delivery, later)
    work(later)
    assert states() == {"Team webhook": "sent"}
    with pytest.raises(Refused, match="Only a delivery that failed"):
        deliveries.send_again(delivery, later)


def test_urls_and_secrets_reach_no_log_and_no_history(receiver, caplog, monkeypatch):
    receiver.answers += [(500, {}, receiver.url.encode())] * 2
    hook = make_channel(receiver.url)
    refused = make_channel(receiver.url, name="Refused", allow_private=False)
    send(hook, make_channel(receiver.url, "slack"), refused)

    def crash(url, *_, **__):
        raise RuntimeError(url)

    monkeypatch.setattr(outbound, "post", crash)
    work(LAUNCH + MINUTE)
    record = caplog.text + "".join(
        str(list(model.objects.values())) for model in (Delivery, Message, Run, Activity)
    )
    for cause in ("answered 500", "private or loopback", "RuntimeError"):
        assert cause in record
    for secret in (SECRET_PATH, "127.0.0.1", hook.secret):
        assert secret not in record


def test_with_no_mail_server_a_report_is_kept_and_can_be_sent_later(settings, mailoutbox):
    settings.MANYARM_SENDS_EMAIL = False
    send(addresses=["ana@example.com"])
    delivery = Delivery.objects.get()
    assert (delivery.state, delivery.error, mailoutbox) == (
        "not_sent",
        deliveries.NO_MAIL_SERVER,
        [],
    )
    settings.MANYARM_SENDS_EMAIL = True
    deliveries.send_again(delivery, LAUNCH + MINUTE)
    work(LAUNCH + MINUTE)
    assert len(mailoutbox) == 1


def test_deleting_a_channel_stops_its_retries_and_keeps_its_history(receiver):
    receiver.answers.append((500, {}, b""))
    channel = make_channel(receiver.url)
    send(channel)
    schedules.delete_schedule_or_channel(channel, "test", LAUNCH)
    work(LAUNCH + MINUTE)
    assert (len(receiver.requests), states()) == (1, {"Team webhook": "not_sent"})


def test_a_delivery_whose_run_died_for_good_is_marked_and_old_ones_go(receiver):
    sending.send_test(make_channel(receiver.url), LAUNCH)
    Run.objects.update(state="running", attempts=deliveries.MAX_ATTEMPTS + 1)
    work(LAUNCH + 90 * MINUTE)
    assert states() == {"Team webhook": "failed"}
    work(LAUNCH + deliveries.KEEP_MESSAGES + MINUTE)
    assert states() == {}


def test_unsubscribing_takes_a_post_and_stops_only_that_report(client, mailoutbox):
    schedule = make_schedule(addresses=["ana@example.com", "bo@example.com"])
    other = make_schedule(name="Other")

    def recipients(schedule):
        mailoutbox.clear()
        sending.send_report(schedule, LAUNCH)
        work(LAUNCH)
        return sorted(email.to[0] for email in mailoutbox)

    recipients(schedule)
    (hers,) = (email for email in mailoutbox if email.to == ["ana@example.com"])
    link = re.search(r"/unsubscribe/\S+", hers.body)[0]
    assert "ana@example.com" in client.get(link).text
    assert client.post(link[:-2]).status_code == 404
    assert recipients(schedule) == ["ana@example.com", "bo@example.com"]

    client.handler.enforce_csrf_checks = True
    assert "no longer gets" in client.post(link, {"List-Unsubscribe": "One-Click"}).text
    assert (recipients(schedule), recipients(other)) == (["bo@example.com"], ["ana@example.com"])
    client.post(link, {"choice": "all"})
    assert recipients(other) == []
    client.post(link, {"choice": "undo"})
    assert recipients(schedule) == ["ana@example.com", "bo@example.com"]


@pytest.mark.django_db(transaction=True)
def test_the_command_sends_with_no_worker_and_says_what_it_could_not(smtp):
    make_updated()
    smtp.refusals, output = {"gone@example.com": "550 No such user"}, io.StringIO()
    with pytest.raises(CommandError, match=r"Not sent to gone@example\.com: .*550"):
        call_command("report", "checkout", "--to=gone@example.com,ana@example.com", stdout=output)
    assert output.getvalue() == "Sent to ana@example.com.\n"
    assert smtp.messages[0]["Subject"].startswith("Checkout: Collecting: green leads")
    assert not Run.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_the_command_names_the_cause_of_a_failure(smtp, settings):
    with pytest.raises(CommandError, match="no experiment with the key 'nope'"):
        call_command("report", "nope", "--to=ana@example.com")
    with pytest.raises(CommandError, match="'ana' is not an email address"):
        call_command("report", "--to=ana")
    settings.EMAIL_PORT = free_port()
    with pytest.raises(CommandError, match="Connection refused"):
        call_command("report", "--to=ana@example.com")
    settings.MANYARM_SENDS_EMAIL = False
    with pytest.raises(CommandError, match="No mail server is set"):
        call_command("report", "--to=ana@example.com")
