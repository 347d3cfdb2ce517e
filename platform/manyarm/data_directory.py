"""The folder that holds the embedded database, the broker and the generated secret."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured


def locate() -> Path:
    """Never the working directory: a command run elsewhere must find the same installation."""
    if chosen := os.environ.get("MANYARM_DATA_DIR"):
        return Path(chosen).expanduser().resolve()
    checkout = Path(__file__).resolve().parents[2]
    if (checkout / "manage.py").exists():
        return checkout / ".manyarm"
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "manyarm"


def secret_path() -> Path:
    return locate() / "secret_key"


def generated_secret() -> str:
    return secret_path().read_text() if secret_path().exists() else ""


def prepare() -> None:
    folder = locate()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not secret_path().exists():
            with tempfile.NamedTemporaryFile("w", dir=folder) as draft:
                draft.write(secrets.token_urlsafe(50))
                draft.flush()
                os.fsync(draft.fileno())
                with suppress(FileExistsError):  # another first start won; use its secret
                    os.link(draft.name, secret_path())
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot use {folder} as the data directory: {error.strerror}. "
            "Set MANYARM_DATA_DIR to a folder that you can write to."
        ) from error
