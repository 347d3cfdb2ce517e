"""Wrong values raise Django's ValidationError. These cover the rest."""


class BadSetting(ValueError):
    """A wrong value given to the statistics, which know no Django.

    Each interface puts its own name for `field` before the complaint, such as "must be above 0."
    `on_a_page` is the complaint in a form's words, if it names another field.
    """

    def __init__(self, field: str, complaint: str, on_a_page: str = "") -> None:
        super().__init__(field, complaint)
        self.field, self.complaint, self.on_a_page = field, complaint, on_a_page or complaint

    def __str__(self) -> str:
        return f"{self.field} {self.complaint}"


class Refused(Exception):
    """The request is well formed, but not allowed as things stand. The message says why."""


class Stale(Refused):
    """Someone else changed the same thing first. `theirs` holds the values that clash."""

    def __init__(self, message: str, theirs: dict[str, object] | None = None) -> None:
        super().__init__(message)
        self.theirs = theirs or {}
