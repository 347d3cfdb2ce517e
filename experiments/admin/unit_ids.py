"""The settings that hold units' ids, as they are shown to those who may not see ids."""

from collections.abc import Mapping
from typing import Any

from django.http import HttpRequest

from .pages import RAW_ROWS

FIELDS_OF_IDS = ("testers", "members")
HIDDEN = "(hidden id)"


def sees_ids(request: HttpRequest) -> bool:
    return request.user.has_perm(RAW_ROWS)


def without_ids(definition: Mapping[str, Any]) -> dict[str, Any]:
    return {
        **definition,
        "testers": [tester | {"unit": HIDDEN} for tester in definition["testers"]],
        "members": [HIDDEN for _ in definition["members"]],
    }
