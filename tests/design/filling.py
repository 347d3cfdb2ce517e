"""Filling in a page's form as a browser would, and sending traffic as an application would."""

import html
import re
from html.parser import HTMLParser

from experiments.models import Assignment, Event, Observation
from experiments.models.fields import to_microseconds

MARKUP = "<img src=x onerror=alert(1)>\"'</textarea></script>"


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())


class Form(HTMLParser):
    """The values that a page would post, untouched."""

    def __init__(self, client, path, response=None):
        super().__init__()
        self.client, self.path, self.values = client, path, {}
        self._open, self._in_template = None, False
        self.response = response or client.get(path)
        assert self.response.status_code == 200
        self.feed(self.response.text.partition("<main")[2].partition("</main>")[0])

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self._in_template |= tag == "template"
        if tag == "option" and self._open and ("selected" in given or not self.values[self._open]):
            self.values[self._open] = [given["value"]]
        if self._in_template or "disabled" in given or "name" not in given:
            return
        if tag in ("select", "textarea"):
            self._open = given["name"]
            self.values[self._open] = []
        elif tag == "input" and given.get("type") not in ("checkbox", "radio"):
            self.values.setdefault(given["name"], []).append(given.get("value", ""))
        elif "checked" in given:
            self.values.setdefault(given["name"], []).append(given.get("value", "on"))

    def handle_data(self, data):
        if self._open and self.lasttag == "textarea":
            self.values[self._open] = [re.sub(r"\r?\n", "\r\n", data.removeprefix("\n"))]

    def handle_endtag(self, tag):
        self._in_template &= tag != "template"
        if tag in ("select", "textarea"):
            self._open = None

    def submit(self, changes=None, **more):
        return self.client.post(self.path, self.values | (changes or {}) | more)

    def save(self, changes=None, **more):
        response = self.submit(changes, **more)
        assert response.status_code == 302, re.findall(r'(?:_error"|<p)>([^<]+)', response.text)
        return response

    def refused(self, changes=None, **more):
        """The form as it comes back."""
        return Form(self.client, self.path, self.submit(changes, **more))

    @property
    def text(self):
        return text_of(self.response)


def enrol(experiment, units, at):
    Assignment.objects.bulk_create(
        Assignment(
            experiment=experiment, unit=unit, arm=0, period=1, exposed_us=to_microseconds(at)
        )
        for unit in units
    )


def observe(event, units, at, **values):
    Event.objects.get_or_create(name=event)
    Observation.objects.bulk_create(
        Observation(unit=unit, event=event, occurred_us=to_microseconds(at), **values)
        for unit in units
    )
