"""What a page showed travels with its form, so that a save carries only what its editor changed."""

import json
from collections.abc import Mapping
from typing import Any

from django.core import signing
from django.core.exceptions import BadRequest
from django.http import HttpRequest


def seal(request: HttpRequest, shown: Any) -> str:
    return signing.dumps(shown, salt=request.path, compress=True)


def unseal(request: HttpRequest) -> Any:
    try:
        return signing.loads(request.POST.get("seen", ""), salt=request.path)
    except signing.BadSignature:
        raise BadRequest("This form did not come from this page.") from None


def clashes_between(
    seen: Mapping[str, Any], mine: Mapping[str, Any], theirs: Mapping[str, Any]
) -> dict[str, Any]:
    """Their value of each field that both editors changed, and changed differently."""
    return {
        name: theirs[name]
        for name, value in mine.items()
        if theirs[name] != seen[name] and value not in (seen[name], theirs[name])
    }


def as_text(clashes: Mapping[str, Any]) -> dict[str, str]:
    return {
        name.replace("_", " "): (
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        )
        for name, value in clashes.items()
    }
