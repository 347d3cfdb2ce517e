import pytest
from django.db import connection

from experiments.models.encryption import decrypt
from experiments.models.reports import Channel, Delivery
from experiments.reports import sending
from experiments.reports.channel_keys import encrypt_channels_afresh
from tests.admin.people import url
from tests.factories import LAUNCH
from tests.reports.helpers import make_channel, work

pytestmark = pytest.mark.django_db
URL, NEW_KEY = "http://127.0.0.1:9/hidden-path", "another secret for tests"


def test_the_database_holds_neither_address_nor_secret():
    channel = make_channel(URL)
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM experiments_channel")
        stored = str(cursor.fetchall())
    assert not any(part in stored for part in ("127.0.0.1", "hidden-path", channel.secret[6:]))
    assert Channel.objects.get().url == URL


def test_what_is_stored_today_opens_in_every_later_release():
    token = (
        "gAAAAABrOUru2uIGgXKr6AmzgkpZ1pu5hGRLSBVXwNp1EPrYGV"
        "nKmXQLLM2oXeIXua6GNtbpl3zRqZqcV6AhZGZQS8FJL34Egg=="
    )
    assert decrypt(token) == "kept"


def test_the_old_key_is_needed_for_one_start(settings):
    secret = make_channel(URL).secret
    settings.MANYARM_OLD_SECRET_KEYS, settings.SECRET_KEY = [settings.SECRET_KEY], NEW_KEY
    encrypt_channels_afresh()
    settings.MANYARM_OLD_SECRET_KEYS = []
    channel = Channel.objects.get()
    assert (channel.url, channel.secret) == (URL, secret)


def test_a_wrong_key_is_named_everywhere_and_loses_nothing(
    settings, admin_user, client, api, caplog
):
    channel, right = make_channel(URL), settings.SECRET_KEY
    settings.SECRET_KEY = NEW_KEY
    client.force_login(admin_user)

    encrypt_channels_afresh()
    sending.send_test(channel, LAUNCH)
    work(LAUNCH)

    page = client.get(url("experiments_channel_change", channel.pk))
    renamed = api.patch(f"/api/v1/channels/{channel.pk}", {"name": "Other"})
    delivery = Delivery.objects.get()
    for text in (caplog.text, page.text, renamed.text, delivery.error):
        assert "MANYARM_OLD_SECRET_KEY" in text
    assert delivery.state == "waiting"
    assert api.get("/api/v1/channels").status_code == 200
    settings.SECRET_KEY = right
    assert Channel.objects.get().url == URL


def test_a_channel_whose_key_is_lost_can_be_entered_again(settings, admin_user, client):
    channel = make_channel(URL)
    settings.SECRET_KEY = NEW_KEY
    client.force_login(admin_user)

    client.post(url("experiments_channel_change", channel.pk), {"name": "Ours", "url": URL})
    assert Channel.objects.get().key_problem
    client.post(url("channel_secret", channel.pk))
    assert not Channel.objects.get().key_problem
