"""Why a pull stops."""


class SourceError(Exception):
    """The source cannot be read. The message holds no credential, but it may quote a row."""


class Overtaken(Exception):
    """A later pull has begun, or the source has been changed or deleted."""
