"""Signed-in people, and what they read on a page."""

import html
import json
import re

from django.contrib.auth.models import User
from django.test import Client
from django.urls import reverse

from experiments.access import roles


def signed_in(role=roles.PRODUCT_MANAGER, name="manager"):
    user = User.objects.create_user(name, is_staff=True)
    if role:
        roles.give_role(user, role)
    client = Client()
    client.force_login(user)
    return client


def url(name, *args):
    return reverse(f"admin:{name}", args=args)


def words(response):
    """The text of the page's main part, on one line."""
    assert response.status_code == 200
    main = re.search(r"<main.*</main>", response.text, re.DOTALL)[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())


def charts(response):
    return [json.loads(html.unescape(s)) for s in re.findall('data-chart="(.*?)"', response.text)]
