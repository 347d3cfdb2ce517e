"""A good body, spoilt in one place at a time."""

import json

ODD_JSON = (
    *("NaN", "Infinity", "-Infinity", "1e999", "1e308", "-1e308", "5e-324", "9" * 30, "9" * 5000),
    *(r'"a\u0000b"', r'"\ud800"', r'{"\ud800": 1}', r'{"\u0000": 1}', '{"n": NaN}', '""', "[]"),
    *('"0001-01-01T00:00:00+23:59"', '"9999-12-31T23:59:59-23:59"', '"2026-02-30"', "null", "-1"),
    f'{{"n": {"9" * 400}}}',
)


def spoilt(body):
    """JSON texts, each with one part of the body replaced by one odd value."""
    for marked in _with_each_part_marked(body):
        yield from (json.dumps(marked).replace('"ODD"', odd) for odd in ODD_JSON)


def _with_each_part_marked(value):
    yield "ODD"
    if isinstance(value, dict):
        for name, part in value.items():
            yield from (value | {name: changed} for changed in _with_each_part_marked(part))
    elif isinstance(value, list):
        yield from ([changed, *value[1:]] for changed in _with_each_part_marked(value[0]))
