import json
from dataclasses import replace
from html import unescape

import msgspec
import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from experiments.design import lifecycle
from experiments.models import Experiment, Period, Tag
from experiments.reports import rendering, sending, sharing
from experiments.reports.addresses import parse_addresses
from experiments.reports.channels import slack
from experiments.reports.content import Content, Entry
from experiments.reports.digests import current_digest, digest_for
from experiments.stats.results import ArmResult, Results, Verdict
from tests.factories import LAUNCH, make_draft, make_running
from tests.metrics.rows import at, fill, named, observe, update
from tests.reports.helpers import (
    WON,
    csv_rows,
    make_channel,
    make_schedule,
    make_updated,
    make_winner,
    work,
)

HOSTILE = "<!channel> =1+1 <b>"


def keys(content):
    return [entry.key for entry in content.experiments]


def test_decisions_come_first_and_drafts_stay_out(db):
    make_updated("a", hours=WON)
    make_winner("z", ask_first=True)
    make_draft("draft")
    content = current_digest(None, at(WON))
    assert keys(content) == ["z", "a"]
    assert content.subject == "Experiments: 1 experiment needs a decision, 2 under way."
    assert content.experiments[0].to_decide[0].startswith("Ship green")


def test_a_schedule_covers_one_experiment_a_tag_or_everything(db):
    first, _, _ = make_running("a"), make_running("b", tags=["growth"]), make_running("c")
    scopes = [{"experiment": first}, {"tag": Tag.objects.get()}, {}]
    covered = [keys(digest_for(make_schedule(**scope), at(1))) for scope in scopes]
    assert covered == [["a"], ["b"], ["a", "b", "c"]]


def test_changes_are_those_since_the_last_report(db):
    experiment, schedule = make_updated(), make_schedule()
    sending.send_report(schedule, at(49))
    (entry,) = digest_for(schedule, at(50)).experiments
    assert (entry.changes, entry.shift, entry.new_units) == ((), None, 0)
    fill(experiment, [1, 15], units=30, hours=2)
    update(experiment, 48.5)  # begun before that report, and committed after it
    lifecycle.pause(experiment.pk, "ana", at(50))
    (entry,) = digest_for(schedule, at(51)).experiments
    assert (entry.changes, entry.new_units) == (("Paused: everyone gets the control.",), 60)
    assert entry.shift.startswith("green went from")


def test_a_concluded_experiment_is_reported_once_and_stays_in_the_total(db):
    experiment = make_updated(conversions=(20, 120), practical_difference=0.05)
    fill(experiment, [2, 12], units=20, hours=49, period=2)
    Period.objects.filter(number=2).update(weights=[0.4, 0.6])
    update(experiment, WON)
    schedule = make_schedule()
    assert "New verdict: winner." in digest_for(schedule, at(WON + 1)).experiments[0].changes
    sending.send_report(schedule, at(WON + 1))
    later = digest_for(schedule, at(WON + 25))
    assert (keys(later), later.saved[0].experiments) == ([], 1)


def test_savings_add_up_by_metric_and_leave_simulations_out(db):
    for key, metric, saved in [("a", "purchase", 10), ("b", "purchase", 2.4), ("c", "signup", -3)]:
        snapshot = make_updated(key, metric=metric).snapshot
        snapshot.results_json["saved"] = saved
        snapshot.save()
    make_updated("demo")
    make_updated("too-early", (0, 0), hours=3)
    Experiment.objects.filter(key="demo").update(simulated=True)
    text = rendering.as_text(current_digest(None, at(48)))
    assert "Purchase: an estimated 12 conversions saved, over 2 experiments." in text
    assert "Signup: an estimated 3 conversions lost, over 1 experiment." in text
    assert "Demo\nSimulated" in text


def test_old_figures_are_called_old(db):
    make_updated()
    assert "overdue" in current_digest(None, at(100)).experiments[0].to_decide[0]


def test_more_experiments_take_no_more_queries(db, django_assert_num_queries):
    for key in "abc":
        make_updated(key)
    with django_assert_num_queries(7):
        current_digest(None, at(48))


def test_a_stopped_experiment_reads_the_same_from_tokyo_and_los_angeles(
    api, admin_client, settings
):
    experiment = make_updated()
    fill(experiment, [3, 9], units=30, hours=49, period=experiment.period.number)
    lifecycle.ship(experiment.pk, "green", "ana", at(60))
    observe(named("h49a1", 30), hours=61)
    update(experiment, 80)
    link = sharing.url_of(sharing.create_share_link(experiment, 1, "", "ana", timezone.now()))
    for zone in ("Asia/Tokyo", "America/Los_Angeles"):
        settings.TIME_ZONE = zone
        content = digest_for(make_schedule(experiment=experiment, time_zone=zone), at(90))
        results = api.get("/api/v1/experiments/checkout/results").json()
        export = api.get("/api/v1/experiments/checkout/export/results").getvalue()
        files = [csv_rows(file.decode()) for file in (rendering.as_csv(content), export)]
        for arms in (*files, results["arms"]):
            assert [(int(a["units"]), float(a["total"])) for a in arms] == [(230, 23), (230, 33)]
        assert "green: 14.3%" in rendering.as_text(content)
        for page in (content.experiments[0].url, link):
            assert "14.3%" in admin_client.get(page, follow=True).text


def test_a_hostile_name_stays_text_everywhere(db, smtp, receiver):
    description = "=SUM(A1)\r\nBcc: eve@example.com\n<script>*bold*"
    arms = ["control", {"key": "green", "name": "@here <i>"}]
    experiment = make_updated(name=HOSTILE, description=description, arms=arms)
    channel = make_channel(receiver.url, "slack")
    schedule = make_schedule(at(48), [channel], name=HOSTILE, experiment=experiment)
    sending.send_report(schedule, at(48))
    work(at(48))

    (email,) = smtp.messages
    assert email["Subject"].startswith(HOSTILE)
    assert email["Bcc"] is None
    assert HOSTILE in email.get_body(["plain"]).get_content()
    html = email.get_body(["html"]).get_content()
    assert "&lt;!channel&gt; =1+1 &lt;b&gt;" in html
    assert "=SUM(A1)<br>Bcc" in html
    assert not any(tag in html for tag in ("<!channel>", "<script>", "<i>"))
    _, row = csv_rows(next(email.iter_attachments()).get_content())
    assert (row["name"], row["arm_name"]) == (HOSTILE, "'@here <i>")
    assert row["description"].splitlines() == f"'{description}".splitlines()

    (request,) = receiver.requests
    assert b"<!channel>" not in request.body
    texts = [block.get("text") or block["elements"][0] for block in request.json["blocks"]]
    assert unescape(texts[0]["text"]) == HOSTILE
    markup = " ".join(text["text"] for text in texts if text["type"] == "mrkdwn")
    assert not any(words in markup for words in ("channel", "@here", "bold"))


def test_a_line_break_in_a_name_cannot_add_a_header(db, smtp):
    sending.send_report(make_schedule(name="A\r\nBcc: eve@example.com =?utf-8?q?x?="), LAUNCH)
    work(LAUNCH)
    assert smtp.messages[0]["Subject"].startswith("A Bcc: eve@example.com = ?utf-8?q?x?=")


def many(count, arms, name):
    rows = tuple(
        ArmResult(key=str(i), name=name, chance_best=1 / arms, weight=1 / arms, lift=i - 1.0)
        for i in range(arms)
    )
    entry = Entry(
        key="k",
        name=name,
        description=name,
        url="https://manyarm.example.com/admin/",
        status="running",
        simulated=False,
        chosen_arm=None,
        update=1,
        updated_at=LAUNCH,
        results=Results(verdict=Verdict("winner", "1", name), arms=rows),
        to_decide=(name,),
        changes=(name,) * 3,
    )
    entries = tuple(replace(entry, key=str(number)) for number in range(count))
    return Content(
        kind="report", title=name, summary=name, at=LAUNCH, time_zone="UTC", experiments=entries
    )


@given(
    st.sampled_from([0, 1, 20, 200]),
    st.sampled_from([2, 20]),
    st.builds(str.__mul__, st.text("a&<🙂\n ", min_size=1, max_size=4), st.integers(1, 50)),
)
def test_any_digest_fits_slack(count, arms, name):
    message = slack.compose(many(count, arms, name), "https://manyarm.example.com/", "id")
    assert len(message["blocks"]) <= 50
    assert len(msgspec.json.encode(message)) <= 13_000
    for block in message["blocks"]:
        text = (block.get("text") or block["elements"][0])["text"]
        assert 0 < len(text) <= (150 if block["type"] == "header" else 3_000)
    shown = json.dumps(message).count("|Results>")
    assert shown == count or f"|{count - shown} more in" in json.dumps(message)


@pytest.mark.parametrize("name", ["Green button", "<&>" * 66])
def test_a_long_email_is_not_clipped_and_its_csv_is_whole(name):
    content = many(200, 10, name)
    html = rendering.as_html(content, "https://manyarm.example.com/unsubscribe/x")
    assert len(html.encode()) < 102_000
    assert "The rest, in brief" in html
    assert len(csv_rows(rendering.as_csv(content).decode())) == 2_000


def test_addresses_are_read_as_people_paste_them():
    pasted = (
        'Ana Li <Ana@Example.com>; "Bo, Jr" <bo@example.com>\r\n\ncy@example.com ana@example.com,'
    )
    assert parse_addresses([pasted]) == ["ana@example.com", "bo@example.com", "cy@example.com"]
    with pytest.raises(ValidationError, match=r"bo\.example\.com"):
        parse_addresses(["ana@example.com, bo.example.com"])
    with pytest.raises(ValidationError, match="at most 200"):
        parse_addresses(f"p{number}@example.com" for number in range(201))
