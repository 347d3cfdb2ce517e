"""The pieces from which the JSON that callers send is described. The models check the values."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

MAX_NOTE_LENGTH = 2_000  # of the reason given for a dismissal, a retirement or a ruling

Key = Annotated[str, Meta(pattern="^[-a-zA-Z0-9_]+$", max_length=100)]
Name = Annotated[str, Meta(min_length=1, max_length=200)]
Note = Annotated[str, Meta(max_length=MAX_NOTE_LENGTH)]
Positive = Annotated[float, Meta(gt=0)]
Version = Annotated[int, Meta(description="Refuse if edited since.")]
Share = Annotated[float, Meta(ge=0, le=1)]


class Input(Struct, forbid_unknown_fields=True):
    """A misspelt field is refused, since ignoring it would silently change an experiment."""


def given(body: Struct) -> dict[str, Any]:
    """The fields that the caller sent, as plain values."""
    return msgspec.to_builtins(body)
