import pytest
from django.contrib.auth.models import User
from django.urls import reverse
from django.utils import timezone

from experiments.access import roles
from experiments.models.reports import Channel, Delivery, Schedule, ShareLink
from experiments.reports import sending, sharing
from tests.factories import make_draft
from tests.reports.helpers import make_channel, make_schedule, make_updated
from tests.reports.receivers import SECRET_PATH

URL = f"https://example.test{SECRET_PATH}"
FORM = {
    "name": "Growth",
    "frequency": "weekly",
    "weekday": 5,
    "day_of_month": 1,
    "time": "16:00",
    "time_zone": "Europe/Paris",
    "addresses": "Ana <ana@example.com>; bo@example.com",
}


def url(name, *args):
    return reverse(f"admin:{name}", args=args)


@pytest.fixture
def sign_in(client, db):
    def as_role(role):
        user = User.objects.create(username=role.name)
        roles.give_role(user, role)
        client.force_login(user)
        return client

    return as_role


def test_a_product_manager_makes_previews_sends_and_pauses_a_report(sign_in, settings):
    settings.MANYARM_SENDS_EMAIL = False
    client = sign_in(roles.PRODUCT_MANAGER)
    make_updated()
    assert "No schedules yet" in client.get(url("experiments_schedule_changelist")).text
    page = client.post(url("experiments_schedule_add"), FORM, follow=True)
    assert "Next report: Fri" in page.text
    pk = Schedule.objects.get(addresses=["ana@example.com", "bo@example.com"]).pk
    assert "green leads" in client.get(url("schedule_preview", pk)).text
    assert client.get(url("schedule_send", pk)).status_code == 405
    assert not Delivery.objects.exists()

    assert "Not sent to 2" in client.post(url("schedule_send", pk), follow=True).text
    history = client.get(url("experiments_delivery_changelist"), {"q": "bo@", "schedule": pk}).text
    assert ("bo@example.com" in history, "ana@example.com" in history) == (True, False)
    kept = url("experiments_delivery_change", Delivery.objects.first().pk)
    assert "kept here and not sent" in client.get(kept).text
    for form in ("html", "text", "csv"):
        assert "green leads" in client.get(kept, {"as": form}).text

    assert "Paused: it sends no" in client.post(url("schedule_pause", pk), follow=True).text
    client.post(url("experiments_schedule_delete", pk))
    assert (Schedule.objects.count(), Delivery.objects.count()) == (0, 2)


@pytest.mark.parametrize(
    ("addresses", "words"), [("ana@example.com, bo", "not an email"), ("", "at least one address")]
)
def test_a_mistake_is_named_and_the_form_keeps_what_was_typed(admin_client, addresses, words):
    page = admin_client.post(url("experiments_schedule_add"), FORM | {"addresses": addresses}).text
    assert words in page
    assert 'value="Growth"' in page
    assert f"{addresses}</textarea>" in page


def test_two_people_editing_one_schedule_lose_no_address(admin_client):
    admin_client.post(url("experiments_schedule_add"), FORM | {"addresses": "ana@example.com"})
    page = url("experiments_schedule_change", Schedule.objects.get().pk)

    def save(shown, addresses):
        seen = shown.context["form"].seal()
        return admin_client.post(page, FORM | {"addresses": addresses, "seen": seen})

    opened = admin_client.get(page)
    assert save(opened, "ana@example.com bo@example.com").status_code == 302
    warned = save(opened, "ana@example.com cy@example.com")

    assert "Addresses: ana@example.com, bo@example.com." in warned.text
    assert Schedule.objects.get().addresses == ["ana@example.com", "bo@example.com"]
    assert save(warned, "ana@example.com bo@example.com cy@example.com").status_code == 302


def test_a_tag_that_a_schedule_covers_is_kept_with_the_reason(admin_client):
    tag = make_draft(tags=["growth"]).tags.get()
    admin_client.post(url("experiments_schedule_add"), FORM | {"tag": tag.pk})

    page = admin_client.post(url("experiments_tag_delete", tag.pk))

    assert "The schedule Growth reports on it" in page.text
    assert Schedule.objects.get().tag == tag


def test_a_channel_shows_its_secret_once_and_its_url_never(admin_client):
    values = {"name": "Ours", "kind": "webhook", "url": URL}
    made = admin_client.post(url("experiments_channel_add"), values).text
    channel = Channel.objects.get()
    assert channel.secret in made
    renamed = {"name": "Renamed", "url": ""}
    later = admin_client.post(url("experiments_channel_change", channel.pk), renamed, follow=True)
    listed = admin_client.get(url("experiments_channel_changelist"))
    assert channel.secret not in later.text + listed.text
    assert SECRET_PATH not in made + later.text + listed.text
    assert Channel.objects.get(name="Renamed").url == URL


@pytest.mark.parametrize(
    ("role", "allowed"), [(roles.PRODUCT_MANAGER, False), (roles.ADMINISTRATOR, True)]
)
def test_only_an_administrator_opens_the_way_to_private_addresses(sign_in, role, allowed):
    client, opened = sign_in(role), make_channel(URL)
    values = {"name": "New", "kind": "slack", "url": f"{URL}/other", "allow_private": "on"}
    client.post(url("experiments_channel_add"), values)
    client.post(url("experiments_channel_change", opened.pk), values | {"name": "Old"})
    assert Channel.objects.get(name="New").allow_private is allowed
    assert (Channel.objects.get(pk=opened.pk).url != URL) is allowed


def test_a_viewer_reads_but_changes_nothing_and_gets_no_link(sign_in):
    client, now, experiment = sign_in(roles.VIEWER), timezone.now(), make_draft()
    schedule, link = make_schedule(), sharing.create_share_link(experiment, 1, "Board", "ana", now)
    (delivery,) = sending.send_report(schedule, now)
    assert "Digest" in client.get(url("experiments_schedule_change", schedule.pk)).text
    page = client.get(url("experiment_share", experiment.pk)).text
    assert ("Board" in page, link.token in page) == (True, False)
    for name, pk in [
        *((f"schedule_{action}", schedule.pk) for action in ("send", "pause", "resume")),
        *((f"experiments_schedule_{action}", schedule.pk) for action in ("change", "delete")),
        ("delivery_retry", delivery.pk),
        ("experiment_share", experiment.pk),
        ("share_revoke", link.pk),
    ]:
        assert client.post(url(name, pk), FORM | {"days": 1}).status_code == 403, name


def test_a_link_is_made_and_revoked_on_the_share_tab(admin_client):
    page = url("experiment_share", make_draft().pk)
    made = admin_client.post(page, {"days": 7, "label": "Board"}, follow=True).text
    link = ShareLink.objects.get()
    assert sharing.url_of(link) in made
    assert admin_client.get(sharing.url_of(link)).status_code == 200
    assert link.token not in admin_client.post(url("share_revoke", link.pk), follow=True).text
    assert admin_client.get(sharing.url_of(link)).status_code == 404
