import pytest
from django.utils import timezone

from experiments.design import lifecycle
from experiments.jobs import runs
from experiments.models import Experiment, Run, Tag
from experiments.models.reports import Delivery, Message
from experiments.reports import addresses, deliveries, sending, sharing
from tests.factories import make_metric, make_running
from tests.metrics.rows import at, enrol, fill, named, observe, update
from tests.reports.helpers import (
    WON,
    make_channel,
    make_schedule,
    make_updated,
    make_winner,
    own,
    work,
)

pytestmark = pytest.mark.django_db


def subjects(mailoutbox):
    return [email.subject for email in mailoutbox]


def fail_update(experiment, hours):
    def crash(run, now):
        raise RuntimeError("unit 42 is at fault")

    run = runs.request(runs.UPDATE, experiment.pk, at(hours))
    runs.perform({runs.UPDATE: runs.Job(runs.UPDATE, crash, max_attempts=1)}, run.pk, at(hours))
    work(at(hours))


def test_the_owner_hears_of_a_verdict_once_however_long_it_waits(mailoutbox):
    experiment = make_winner(ask_first=True)
    own(experiment)
    work(at(WON))
    update(experiment, WON + 1)
    Run.objects.all().delete()  # every snapshot is read again
    work(at(WON + 1))
    (email,) = mailoutbox
    assert (email.to, email.subject) == (["owner@example.com"], "Verdict reached: Checkout")
    assert "Ship green" in email.body
    assert "Nothing changes until someone decides." in email.body


def test_a_verdict_that_shipped_says_so(mailoutbox):
    own(make_winner())
    work(at(WON))
    assert "Shipped green for everyone." in mailoutbox[0].body


def test_an_ordinary_update_raises_nothing():
    own(make_updated())
    work(at(48))
    assert not Message.objects.exists()


def test_a_guardrail_alerts_and_a_person_retiring_an_arm_does_not(mailoutbox):
    make_metric("crash", higher_is_better=False)
    experiment = make_running(
        arms=["control", "green", "red", "blue"],
        guardrails=[{"metric": "crash", "tolerance": 0.02}],
    )
    own(experiment)
    for arm, units in enumerate(fill(experiment, [20, 21, 22, 20])):
        observe(units[: 150 if arm == 2 else 10], event="crash")
    lifecycle.retire(experiment.pk, "blue", "Not wanted.", "ana", at(40))
    update(experiment, 48)
    update(experiment, 49)
    work(at(49))
    assert subjects(mailoutbox) == ["Arm retired by a guardrail: Checkout"]
    assert "Retired red" in mailoutbox[0].body


def test_a_health_problem_alerts_once_while_it_lasts(mailoutbox):
    experiment = make_running()
    own(experiment)
    fill(experiment, [20, 24])
    enrol(experiment, named("extra", 600), 1)
    for hours in (26, 27, 50):
        update(experiment, hours)
        work(at(hours))
    found = [email for email in mailoutbox if "\n\nTraffic does not match" in email.body]
    assert subjects(found) == ["Health problem: Checkout"]


def test_no_unit_id_leaves_in_an_alert_a_report_or_a_shared_page(mailoutbox, client):
    experiment = make_running()
    own(experiment)
    for arm in (0, 1):
        observe([unit.upper() for unit in enrol(experiment, named(f"person{arm}", 200), arm)])
    update(experiment, 48)
    sending.send_report(make_schedule(at(48)), at(48))
    work(at(48))
    link = sharing.url_of(sharing.create_share_link(experiment, 1, "", "ana", timezone.now()))
    texts = [client.get(link).text, *(email.body for email in mailoutbox)]
    assert len(texts) == 3
    for text in texts:
        assert "Observations match no unit" in text
        assert "person0" not in text.lower()


def test_failing_night_after_night_is_one_alert_until_an_update_succeeds(mailoutbox):
    experiment = make_updated(hours=26)
    own(experiment)
    fail_update(experiment, 27)
    fail_update(experiment, 28)
    assert subjects(mailoutbox) == ["Update failed: Checkout"]
    assert "unit 42" not in mailoutbox[0].body
    update(experiment, 29)
    fail_update(experiment, 30)
    assert subjects(mailoutbox) == ["Update failed: Checkout"] * 2


def test_a_simulated_experiment_raises_no_alert():
    experiment = make_winner(ask_first=True)
    Experiment.objects.update(simulated=True)
    fail_update(experiment, WON + 1)
    assert not Message.objects.exists()


def test_schedules_with_alerts_add_their_recipients_each_once(mailoutbox, receiver):
    own(make_winner(tags=["growth"]), "Ana@example.com")
    channel, options = make_channel(receiver.url), {"frequency": "never", "alerts": True}
    make_schedule(channels=[channel], **options)
    make_schedule(
        channels=[channel], tag=Tag.objects.get(), addresses=["bo@example.com"], **options
    )
    make_schedule(tag=Tag.objects.create(name="other"), addresses=["no@example.com"], **options)
    make_schedule(at(WON), addresses=["reports-only@example.com"])
    left = make_schedule(addresses=["left@example.com"], **options)
    addresses.unsubscribe("left@example.com", str(left.pk))
    work(at(WON))
    assert sorted(email.to[0] for email in mailoutbox) == ["ana@example.com", "bo@example.com"]
    assert [request.json["type"] for request in receiver.requests] == ["alert.verdict_reached"]


def test_an_alert_with_nobody_to_tell_is_kept():
    own(make_winner(), email="")
    work(at(WON))
    assert Delivery.objects.get().error == deliveries.NOBODY
