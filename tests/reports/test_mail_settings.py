import runpy

import pytest
from django.core.exceptions import ImproperlyConfigured

from manyarm.settings import mail


def read(monkeypatch, url):
    monkeypatch.setenv("EMAIL_URL", url)
    return runpy.run_path(mail.__file__, run_name=mail.__name__)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("smtp://mail.test:2525", (2525, False, False)),
        ("smtp+tls://mail.test", (587, True, False)),
        ("smtp+ssl://mail.test", (465, False, True)),
        ("smtps://mail.test", (465, False, True)),
        ("smtps://mail.test:587", (587, True, False)),
    ],
)
def test_the_scheme_gives_the_port_and_the_encryption(monkeypatch, url, expected):
    found = read(monkeypatch, url)
    assert (found["EMAIL_PORT"], found["EMAIL_USE_TLS"], found["EMAIL_USE_SSL"]) == expected


@pytest.mark.parametrize("url", ["mail.test:25", "smtp://ana:hunter2/x@mail.test", "http://a:25"])
def test_a_wrong_url_is_refused_without_showing_its_password(monkeypatch, url):
    with pytest.raises(ImproperlyConfigured, match="EMAIL_URL must look like") as caught:
        read(monkeypatch, url)
    assert "hunter2" not in str(caught.value)
