"""Encrypting what a copy of the database must not give away, under a key that it does not hold."""

import base64

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.conf import settings

from experiments.errors import Refused


class WrongKey(Refused):
    def __init__(self) -> None:
        super().__init__(
            "This channel was encrypted under another secret key. Give every host the same "
            "MANYARM_SECRET_KEY; if it was changed, set MANYARM_OLD_SECRET_KEY to the one before, "
            "and restart. If that is lost, enter the URL again, and replace a webhook's secret."
        )


def encrypt(text: str) -> str:
    return _cipher(settings.SECRET_KEY).encrypt(text.encode()).decode()


def decrypt(token: str) -> str:
    secrets = [settings.SECRET_KEY, *settings.MANYARM_OLD_SECRET_KEYS]
    try:
        return MultiFernet(map(_cipher, secrets)).decrypt(token).decode()
    except InvalidToken:
        raise WrongKey from None


def _cipher(secret: str) -> Fernet:
    # Stored data depend on every one of these parameters.
    key = HKDF(SHA256(), length=32, salt=None, info=b"manyarm channels").derive(secret.encode())
    return Fernet(base64.urlsafe_b64encode(key))
