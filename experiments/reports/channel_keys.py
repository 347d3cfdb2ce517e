"""Moving channels to the present secret key, so that an old one can be dropped."""

import logging
from contextlib import suppress

from django.db import transaction

from experiments.models.encryption import WrongKey, decrypt, encrypt
from experiments.models.reports import Channel

logger = logging.getLogger(__name__)


@transaction.atomic
def encrypt_channels_afresh() -> None:
    """What no key opens is left as it is, since the right key may yet be given."""
    for channel in Channel.objects.select_for_update(no_key=True).order_by("pk"):
        for field in ("encrypted_url", "encrypted_secret"):
            with suppress(WrongKey):
                setattr(channel, field, encrypt(decrypt(getattr(channel, field))))
        channel.save()
        if problem := channel.key_problem:
            logger.error("%s cannot send. %s", channel, problem)
