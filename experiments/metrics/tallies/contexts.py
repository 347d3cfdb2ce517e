"""A unit's context as SQL. It must be the one that `manyarm_rules.contexts` found to serve it."""

import json
import re
from collections.abc import Sequence

from django.db import connection

from manyarm_rules.contexts import Coding, count_codes
from manyarm_rules.values import as_text

from .dialects import Parameters
from .postgresql_filters import postgresql_number

BOOLEAN_OR_INTEGER = re.compile(r"true|false|0|-?[1-9][0-9]*")


def context_column(codings: Sequence[Coding], parameters: Parameters) -> str:
    """For the assignment `a`."""
    if all(count_codes(coding) == 1 for coding in codings):
        return "0"
    if connection.vendor == "sqlite":
        return f"manyarm_context({parameters.add(json.dumps(codings))}, a.attributes)"
    context = "0"
    for coding in codings:
        context = f"({context} * {count_codes(coding)} + {_postgresql_code(coding, parameters)})"
    return context


def _postgresql_code(coding: Coding, parameters: Parameters) -> str:
    if count_codes(coding) == 1:
        return "0"
    found = f"(a.attributes -> {parameters.add(coding['name'])})"
    if coding["cuts"]:
        cuts = parameters.add([repr(cut) for cut in coding["cuts"]])
        band = f"width_bucket({postgresql_number(found, parameters)}, {cuts}::float8[])"
        return f"COALESCE(1 + {band}, 0)"
    cases = " ".join(
        f"WHEN {parameters.add(spelling)}::jsonb THEN {code}"
        for code, value in enumerate(coding["values"], 1)
        for spelling in _json_spellings(value)
    )
    return f"CASE {found} {cases} ELSE 0 END"


def _json_spellings(value: str) -> list[str]:
    """The text "7" may also have been sent as a number, and "true" as a boolean."""
    is_bare_too = BOOLEAN_OR_INTEGER.fullmatch(value) and as_text(json.loads(value)) == value
    return [json.dumps(value), value] if is_bare_too else [json.dumps(value)]
