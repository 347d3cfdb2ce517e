"""Email addresses as people paste them, and who has unsubscribed."""

import re
from collections.abc import Iterable

from django.conf import settings
from django.core import signing
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.urls import reverse

from experiments.models.reports import Message, Unsubscription

from .content import REPORT

ALL, ALERTS = "all", "alerts"
MAX_ADDRESSES = 200
MAX_LENGTH = 254
_NAMED = re.compile(r'(?:"[^"]{0,100}"\s?|[^,;\n<>@]{0,100})<([^<>]{0,254})>')
_SALT = "manyarm.unsubscribe"


def parse_addresses(texts: Iterable[str]) -> list[str]:
    """Takes commas, semicolons, spaces or lines between them, and `Name <address>`."""
    text = "\n".join(texts)
    too_many = ValidationError(f"Give at most {MAX_ADDRESSES} addresses. Use a mailing list.")
    if len(text) > MAX_ADDRESSES * MAX_LENGTH:
        raise too_many
    words = re.findall(r"[^\s,;]+", _NAMED.sub(r" \1 ", text).lower())
    addresses = list(dict.fromkeys(word.removeprefix("mailto:") for word in words))
    if len(addresses) > MAX_ADDRESSES:
        raise too_many
    for address in addresses:
        try:
            validate_email(address)
            if len(address) > MAX_LENGTH or not address.isprintable():
                raise ValidationError("")
        except ValidationError:
            raise ValidationError(f"{address[:80]!r} is not an email address.") from None
    return addresses


def topic_of(message: Message) -> str:
    if message.kind != REPORT:
        return ALERTS
    return str(message.schedule_id or ALL)


def unsubscribed(addresses: Iterable[str], topic: str) -> set[str]:
    rows = Unsubscription.objects.filter(address__in=addresses, topic__in=[topic, ALL])
    return set(rows.values_list("address", flat=True))


def unsubscribe(address: str, topic: str) -> None:
    Unsubscription.objects.get_or_create(address=address, topic=topic)


def subscribe_again(address: str, topic: str) -> None:
    Unsubscription.objects.filter(address=address, topic__in=[topic, ALL]).delete()


def unsubscribe_url(address: str, topic: str) -> str:
    token = signing.Signer(salt=_SALT, sep=".").sign_object([address, topic])
    return settings.MANYARM_URL + reverse("unsubscribe", args=[token])


def read_token(token: str) -> tuple[str, str]:
    """The address and the topic. Raises BadSignature."""
    address, topic = signing.Signer(salt=_SALT, sep=".").unsign_object(token)
    return address, topic
