"""The base of every form that edits something which two people could open at once."""

import json
from collections.abc import Mapping
from typing import Any

from django import forms
from django.core import signing
from django.core.exceptions import BadRequest
from django.utils.html import format_html

from experiments.errors import Stale


class EditingForm(forms.Form):
    """What its page showed travels with it as `seen`, for `edits.changes_between` to judge by."""

    needs_seal = True  # if not, a post that does not say what it saw has seen what is stored

    def recall(self, subject: str, stored: Mapping[str, Any], state: Any = None) -> None:
        """Set `seen` and `state` to what is stored or, once posted, to what the page showed.

        `state` is whatever else shaped the page. A seal opens only for the same `subject`.
        """
        self.subject, self.seen, self.state = subject, stored, state
        self.theirs: Mapping[str, Any] = {}
        if self.is_bound and (self.needs_seal or self.data.get("seen")):
            try:
                self.seen, self.state = signing.loads(self.data.get("seen", ""), salt=subject)
            except signing.BadSignature:
                raise BadRequest("This form did not come from this page.") from None

    def seal(self) -> str:
        # After a clash only its values count as seen. Any other would be undone by the next save.
        shown = [{**self.seen, **self.theirs}, self.state]
        return signing.dumps(shown, salt=self.subject, compress=True)

    def seal_input(self) -> str:
        return format_html('<input type="hidden" name="seen" value="{}">', self.seal())

    def show_clash(self, clash: Stale) -> None:
        self.theirs = clash.theirs
        self.add_error(None, self.describe_clash(clash))

    def describe_clash(self, clash: Stale) -> str:
        return f"{clash} Save again to replace their version with yours."

    def their_versions(self) -> dict[str, str]:
        return {
            name.replace("_", " "): (
                value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            )
            for name, value in self.theirs.items()
        }
