"""Setting things up: experiments and their launch, metrics, groups, tags, keys and people."""

from . import groups, keys, metrics, people, tags  # noqa: F401
