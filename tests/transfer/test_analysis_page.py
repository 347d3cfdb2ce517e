import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

pytestmark = pytest.mark.django_db


def upload(client, **texts):
    files = [SimpleUploadedFile(f"{name}.csv", text.encode()) for name, text in texts.items()]
    return client.post(reverse("admin:analyze_file"), {"file": files}).url


def with_presets(client, url, **answers):
    shown = client.get(url).context
    fields = (*shown["main_fields"], *shown["more_fields"])
    presets = {field.name: field.value() for field in fields if field.value()}
    return client.get(url, presets | answers | {"run": 1})


def figures(page):
    return [(arm.key, arm.units, arm.total) for arm in page.context["results"].arms]


@pytest.mark.parametrize("header", ["email", "Name"])
def test_a_persons_sessions_are_not_preset_as_the_number_of_units(admin_client, header):
    rows = "".join(f"p{i}@x,{'ab'[i % 2]},{1 + i % 6},{int(i < 10)}\n" for i in range(200))
    url = upload(admin_client, test=f"{header},variant,sessions,converted\n{rows}")
    assert figures(with_presets(admin_client, url)) == [("a", 100, 5), ("b", 100, 5)]


def test_a_log_is_preset_to_count_the_people_with_its_rarest_event(admin_client):
    url = upload(
        admin_client, log="id,group,action\n1,a,view\n1,a,buy\n1,a,view\n2,b,view\n3,b,view\n"
    )
    assert figures(with_presets(admin_client, url)) == [("a", 1, 1), ("b", 2, 0)]


def test_a_file_for_each_arm_can_be_uploaded(admin_client):
    url = upload(admin_client, green="user,converted\n1,1\n2,1\n", old="user,converted\n3,0\n")
    assert figures(with_presets(admin_client, url)) == [("old", 1, 0), ("green", 2, 2)]


def test_a_question_stands_on_top_with_the_field_that_answers_it(admin_client):
    rows = "".join(f"2027-01-0{d},{arm},{d}00,{d}\n" for d in range(1, 6) for arm in "ab")
    url = upload(admin_client, test=f"date,arm,users,clicks\n{rows}")
    page = with_presets(admin_client, url).text
    (field,) = re.findall(r'<select name="rows"[^>]*>', page)
    assert 'aria-invalid="true"' in field
    assert page.count("Then set “Rows” to running-totals") == 1
    assert page.index(field) < page.index("The first rows")
    answered = with_presets(admin_client, url, rows="running-totals")
    assert figures(answered) == [("a", 500, 5), ("b", 500, 5)]


def test_each_line_of_conditions_applies(admin_client):
    rows = "".join(f"{t},{d},{arm},1\n" for t in "12" for d in ("web", "app") for arm in "ab")
    url = upload(admin_client, test=f"test_id,device,arm,converted\n{rows}")
    page = with_presets(admin_client, url, where="test_id=2\r\ndevice=web")
    assert figures(page) == [("a", 1, 1), ("b", 1, 1)]
