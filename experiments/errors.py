"""Wrong values raise Django's ValidationError. These cover the rest."""


class Refused(Exception):
    """The request is well formed, but not allowed as things stand. The message says why."""


class Stale(Refused):
    """Someone else changed the same thing first."""
