"""Items of a definition that people would take for each other, or that can only be a slip.

Only an edit that brings one in is refused: an experiment that already has one stays editable.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from experiments.metrics.kinds import is_rate
from experiments.models import Metric

from .definitions import InvalidItem

Definition = Mapping[str, Any]


def refuse_mix_ups(after: Definition, before: Definition | None = None) -> None:
    old = before or {"arms": [], "guardrails": []}
    for error in (*_arms_alike(after, old), *_tolerances_out_of_reach(after, old)):
        raise error


def _arms_alike(after: Definition, before: Definition) -> Iterator[InvalidItem]:
    old = {(arm["key"], arm["name"]) for arm in before["arms"]}
    is_old = [(arm["key"], arm["name"]) in old for arm in after["arms"]]
    for field in ("name", "key"):
        first: dict[str, int] = {}
        for index, arm in enumerate(after["arms"]):
            text = arm[field] or arm["key"]  # an arm with no name goes by its key
            other = first.setdefault(" ".join(text.casefold().split()), index)
            if other != index and not (is_old[index] and is_old[other]):
                marked = other if is_old[index] else index
                yield InvalidItem(
                    "arms",
                    marked,
                    field if after["arms"][marked][field] else "key",
                    f"Another arm has this {field}. Make them differ by more than letter case.",
                )


def _tolerances_out_of_reach(after: Definition, before: Definition) -> Iterator[InvalidItem]:
    for index, one in enumerate(after["guardrails"]):
        is_large_and_new = one["tolerance"] >= 1 and one not in before["guardrails"]
        if is_large_and_new and is_rate(Metric.objects.get(key=one["metric"])):
            complaint = (
                "A rate cannot get worse by 100 percentage points or more, "
                "so this would guard nothing."
            )
            yield InvalidItem("guardrails", index, "tolerance", complaint)
