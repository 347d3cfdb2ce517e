import re
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.contrib.auth.models import User
from django.db.models import F
from django.test import Client
from django.urls import reverse

from experiments.access.people import password_path
from experiments.access.roles import ADMINISTRATOR, VIEWER, role_of
from experiments.models import Activity
from tests.admin.people import signed_in, url
from tests.design.filling import Form

PASSWORD = "right horse battery"
LINK = re.compile(r"/admin/password/[\w-]+/[\w-]+/")


def log_in(name, password, client=None):
    return (client or Client()).post(url("login"), {"username": name, "password": password})


def set_password(link, password, client=None):
    client = client or Client()
    form = client.get(link)
    if form.status_code == 302:
        return client.post(form.url, {"new_password1": password, "new_password2": password})
    return form


@pytest.fixture
def accounts(db):
    for name in ("vera", "pam"):
        User.objects.create_user(name, f"{name}@example.com", PASSWORD, is_staff=True)


@pytest.fixture
def mail_server(settings):
    settings.MANYARM_SENDS_EMAIL = True


def test_a_new_person_sets_a_password_through_a_link_that_works_once(administrator):
    form = Form(administrator, url("auth_user_add"))
    link = LINK.search(form.submit(email="bo@example.com", role="Viewer").text)[0]

    assert "too common" in set_password(link, "password").text
    assert set_password(link, "a long new phrase").status_code == 302
    assert "has been used" in set_password(link, "another long phrase").text
    assert log_in("bo@example.com", "a long new phrase").status_code == 302
    assert role_of(User.objects.get(email="bo@example.com")) is VIEWER
    assert Activity.objects.get(kind="person_added").actor == "ada"
    assert "already exists" in form.refused(username="ada").text


def test_the_link_is_emailed_when_there_is_a_mail_server(administrator, mail_server, mailoutbox):
    page = Form(administrator, url("auth_user_add")).submit(email="bo@example.com")

    assert LINK.search(mailoutbox[0].body)[0] in page.text
    assert mailoutbox[0].to == ["bo@example.com"]


def test_a_reset_reveals_no_account_and_cannot_flood_one(accounts, mail_server, mailoutbox):
    User.objects.create_user("signs-on", "sso@example.com")
    addresses = ["VERA@example.com", "vera@example.com", "nobody@example.com", "sso@example.com"]

    replies = [Client().post(reverse("admin_password_reset"), {"email": one}) for one in addresses]

    assert len({reply.text for reply in replies}) == 1
    (message,) = mailoutbox
    set_password(LINK.search(message.body)[0], "a long new phrase")
    assert log_in("vera", "a long new phrase").status_code == 302


def test_without_a_mail_server_the_reset_page_says_whom_to_ask(db):
    assert "Ask an administrator" in Client().get(reverse("admin_password_reset")).text


def test_five_wrong_passwords_lock_that_name_for_a_while(accounts):
    assert [log_in("vera", "wrong").status_code for _ in range(5)] == [200] * 4 + [429]

    assert log_in("vera", PASSWORD).status_code == 429
    assert log_in("pam", PASSWORD).status_code == 302
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=16))
    assert log_in("vera", PASSWORD).status_code == 302


def guess_at_many_names(count=30):
    return [log_in(f"name-{number}", "wrong").status_code for number in range(count)]


def test_thirty_wrong_passwords_under_any_names_lock_that_address_for_a_while(accounts):
    assert guess_at_many_names() == [200] * 29 + [429]

    assert log_in("vera", PASSWORD).status_code == 429
    assert log_in("vera", PASSWORD, Client(REMOTE_ADDR="127.0.0.2")).status_code == 302
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=16))
    assert log_in("pam", PASSWORD).status_code == 302


def test_a_locked_address_lets_a_person_in_from_a_browser_that_knows_them(accounts):
    veras, pams = Client(), Client()
    log_in("vera", PASSWORD, veras)
    veras.post(url("logout"))
    guess_at_many_names()

    assert log_in("pam", PASSWORD, veras).status_code == 429
    assert log_in("vera", PASSWORD, veras).status_code == 302
    set_password(password_path(User.objects.get(username="pam")), "a long new phrase", pams)
    assert log_in("pam", "a long new phrase", pams).status_code == 302


def test_a_new_password_ends_the_lock(accounts):
    for _ in range(5):
        log_in("vera", "wrong")

    set_password(password_path(User.objects.get(username="vera")), "a long new phrase")

    assert log_in("vera", "a long new phrase").status_code == 302


def test_demoting_the_first_user_takes_away_being_a_superuser(administrator):
    first = User.objects.create_superuser("admin")

    Form(administrator, url("auth_user_change", first.pk)).save(role="Viewer")

    assert not User.objects.get(pk=first.pk).has_perm("experiments.change_experiment")


def test_someone_who_has_left_is_logged_out_at_once(administrator, manager):
    page = url("auth_user_change", User.objects.get(username="pam").pk)

    Form(administrator, page).save(is_active="")

    assert manager.get(url("index")).status_code == 302


def test_the_last_administrator_stays_one(administrator):
    form = Form(administrator, url("auth_user_change", User.objects.get().pk))

    assert "only administrator" in form.refused(role="Viewer").text
    assert "only administrator" in form.refused(is_active="").text
    signed_in(ADMINISTRATOR, "second")
    assert form.save(role="Viewer").url == url("index")


def test_switching_off_ends_sessions_and_links_for_good(administrator, accounts):
    vera, veras, pams = User.objects.get(username="vera"), Client(), Client()
    log_in("vera", PASSWORD, veras)
    log_in("pam", PASSWORD, pams)
    vera.refresh_from_db()
    link, page = password_path(vera), url("auth_user_change", vera.pk)

    Form(administrator, page).save(is_active="", role="Viewer")
    vera.refresh_from_db()
    assert "has been used" in set_password(password_path(vera), "a long new phrase").text
    assert administrator.post(url("auth_user_password", vera.pk)).url == page
    Form(administrator, page).save(is_active="on")

    assert "has been used" in set_password(link, "a long new phrase").text
    assert [one.get(url("index")).status_code for one in (veras, pams)] == [302, 200]
    assert log_in("vera", PASSWORD).status_code == 302


def test_a_name_or_address_in_another_case_is_the_same_person(administrator, accounts):
    User.objects.create_user("émile")
    adding = Form(administrator, url("auth_user_add"))
    editing = Form(administrator, url("auth_user_change", User.objects.get(username="pam").pk))

    for twin in ({"email": "VERA@example.com"}, {"username": "Vera"}, {"username": "Émile"}):
        assert "already exists" in adding.refused(**twin).text
        assert "already exists" in editing.refused(role="Viewer", **twin).text
    assert log_in("VERA", PASSWORD).status_code == 302
    spellings = ("Vera", "vEra", "veRa", "verA", "VERA")
    assert [log_in(name, "wrong").status_code for name in spellings] == [200] * 4 + [429]


def test_twins_that_are_stored_already_both_open_and_can_be_edited(administrator, accounts):
    twin = User.objects.create_user("VERA", "VERA@example.com", "another phrase", is_staff=True)

    Form(administrator, url("auth_user_change", twin.pk)).save(role="Viewer", first_name="V")

    assert log_in("VERA", "another phrase").status_code == 302
    assert log_in("vera", PASSWORD).status_code == 302
