"""Code that runs one experiment, ready to paste. Users' text enters it only as literals."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

from experiments.design.examples import ANY_TEXT, example_meeting
from experiments.metrics.events import events_of, parts_of
from experiments.metrics.kinds import kind_of
from experiments.models import Experiment, Metric
from experiments.models.conditions import filters_as_group
from experiments.results.cadence import is_quick
from manyarm_rules.values import as_number

KEY_PLACEHOLDER = "YOUR_CLIENT_KEY"


def snippets(experiment: Experiment, url: str, key: str, with_ids: bool = True) -> dict[str, str]:
    arms = [arm.key for arm in experiment.listed_arms()]
    # A client that cannot reach the server has no payload, and must still show something.
    today = {name: options[0] for name, options in (experiment.factors or {}).items()}
    unit = experiment.members[0] if experiment.is_pool and with_ids else "user-42"
    attributes = _given(
        dict.fromkeys([*experiment.personalise_by, *experiment.segment_by], ANY_TEXT)
        | ({experiment.randomise_by: "account-7"} if experiment.randomise_by else {})
        | example_meeting(experiment.targeting)
    )
    observations = [
        _observation(part, event, unit)
        for part in parts_of(experiment.metric)
        for event in part.steps or events_of(part)
    ]
    if is_quick(experiment):  # such tests share a metric, and each must count its own clicks alone
        observations = [one | {"experiment": experiment.key} for one in observations]
    names = ", ".join(map(json.dumps, arms[:4])) + (", ..." if len(arms) > 4 else "")
    assign = {"experiment": experiment.key, "unit": unit, "attributes": attributes or None}
    return {
        "Python": _python(url, key, assign, arms[0], names, observations, today),
        "JavaScript": _javascript(url, key, assign, arms[0], names, observations, today),
        "HTTP": "\n\n".join(
            [
                "# Where the arms differ:\n" + _curl(f"{url}/api/v1/assign", key, _given(assign)),
                "# When it happens, with the same id:\n"
                + _curl(f"{url}/api/v1/observations", key, {"observations": observations}),
            ]
        ),
    }


def _python(
    url: str,
    key: str,
    assign: dict[str, Any],
    control: str,
    names: str,
    events: list[Any],
    today: dict[str, Any],
) -> str:
    def call(name: str, *arguments: Any, **named: Any) -> str:
        given = [_python_literal(value) for value in arguments if value is not None]
        given += [f"{option}={_python_literal(value)}" for option, value in _given(named).items()]
        return f"{name}({', '.join(given)})"

    tracks = [
        call(
            "manyarm.track",
            one["event"],
            one["unit"],
            one.get("value"),
            properties=one.get("properties"),
            experiment=one.get("experiment"),
        )
        for one in events
    ]
    return "\n".join(
        [
            "from manyarm_sdk import Client\n",
            f"manyarm = {call('Client', url, key)}\n",
            f"# Where the arms differ. It gives one of {names}.",
            f"assignment = {call('manyarm.assign', *assign.values(), default=control)}",
            f"options = assignment.payload or {_python_literal(today)}\n"
            if today
            else "arm, payload = assignment.arm, assignment.payload\n",
            "# When it happens, with the same id:",
            *tracks,
        ]
    )


def _javascript(
    url: str,
    key: str,
    assign: dict[str, Any],
    control: str,
    names: str,
    events: list[Any],
    today: dict[str, Any],
) -> str:
    def call(name: str, *arguments: Any, **named: Any) -> str:
        options = ", ".join(f"{name}: {_literal(value)}" for name, value in _given(named).items())
        given = ["undefined" if value is None else _literal(value) for value in arguments]
        given += [f"{{ {options} }}"] if options else []
        return f"{name}({', '.join(given).removesuffix(', undefined')});"

    experiment, unit, attributes = assign.values()
    tracks = [
        call(
            "manyarm.track",
            one["event"],
            unit,
            one.get("value"),
            properties=one.get("properties"),
            experiment=one.get("experiment"),
        )
        for one in events
    ]
    options = f"\nconst options = payload ?? {_literal(today)};" if today else ""
    asks = call("manyarm.assign", experiment, unit, attributes=attributes, default=control)
    return "\n".join(
        [
            'import { Client } from "manyarm-sdk";\n',
            f"const manyarm = {call('new Client', url=url, key=key)}\n",
            f"// Where the arms differ. It gives one of {names}.",
            f"const {{ arm, payload }} = await {asks}{options}\n",
            "// When it happens, with the same id:",
            *tracks,
        ]
    )


def _curl(address: str, key: str, body: Mapping[str, Any]) -> str:
    return (
        f"curl {shlex.quote(address)} \\\n"
        f"  -H 'Authorization: Bearer {key}' -H 'Content-Type: application/json' \\\n"
        f"  -d {shlex.quote(_literal(body))}"
    )


def _observation(metric: Metric, event: str, unit: str) -> dict[str, Any]:
    value: float | None = 25 if kind_of(metric).needs_value else None
    properties = _given(example_meeting(filters_as_group(metric.filters)))
    if (wanted := as_number(properties.get("value"))) is not None:
        value = int(wanted) if wanted == int(wanted) else wanted  # the observation's own serves
        del properties["value"]
    return _given({"event": event, "unit": unit, "value": value, "properties": properties or None})


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _python_literal(value: Any) -> str:
    """As in JSON, but for Python's own True and False."""
    if isinstance(value, dict):
        items = (f"{_literal(name)}: {_python_literal(item)}" for name, item in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_python_literal, value))}]"
    return repr(value) if isinstance(value, bool) else _literal(value)
