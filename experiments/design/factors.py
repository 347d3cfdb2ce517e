"""Factors: the options for each part of a design, and an arm for each combination of them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, product
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.text import Truncator, slugify

from experiments.limits import MAX_COMBINATIONS, MAX_OPTION_LENGTH, MAX_VALUE
from experiments.stats.aggregates.parts import Option, identity, option_label
from experiments.wording import quoted

Factors = Mapping[str, Sequence[Option]]
Definition = Mapping[str, Any]
MAX_NAME_LENGTH = 50
# What the options share of an arm's key and of its name, with room left to tell two arms apart.
KEY_ROOM, NAME_ROOM = 95, 190
LONGEST_IN_A_KEY = 24
# Text this short, such as "B" or "yes", says little without its factor's name.
SHORT = 3
FROM_FACTORS = (
    "This experiment has an arm for each combination of its factors, and no others. "
    "Give factors in place of arms, and add an option to get more arms."
)


def with_combinations(changes: Definition, before: Definition, started: bool) -> dict[str, Any]:
    """The changes to a definition, with the arms that its factors call for.

    Arms may be given too, as in a copy or to rename one, if they are just those combinations.
    """
    factors = changes.get("factors", before.get("factors"))
    if not changes.keys() & {"factors", "arms"}:
        return dict(changes)
    if not factors:  # if it had any, their combinations stay on as ordinary arms
        return {"arms": before["arms"], **changes} if before else dict(changes)
    check_factors(factors)
    if "arms" not in changes:
        return {**changes, "arms": combine(factors, before.get("arms", ()), keep_order=started)}
    given = [_combination(factors, arm.get("payload")) for arm in changes["arms"]]
    wanted = [_combination(factors, payload) for payload in _payloads(factors)]
    if given[:1] != wanted[:1] or Counter(given) != Counter(wanted):
        raise ValidationError({"arms": FROM_FACTORS})
    return dict(changes)


def combine(
    factors: Factors, arms: Sequence[Definition] = (), *, keep_order: bool = False
) -> list[Definition]:
    """An arm for each combination. One of `arms` that has a combination keeps its key and name.

    With `keep_order`, new arms follow the old ones.
    """
    old = {_combination(factors, arm["payload"]): arm for arm in arms}
    payloads = {_combination(factors, payload): payload for payload in _payloads(factors)}
    kept = {combination: arm for combination, arm in old.items() if combination in payloads}
    keys, names = ({arm[field].casefold() for arm in kept.values()} for field in ("key", "name"))
    labels = _labels(factors)
    found = dict(kept) if keep_order else {}
    for combination, payload in payloads.items():
        name = " · ".join(labels[factor, identity(option)] for factor, option in payload.items())
        found[combination] = kept.get(combination) or {
            "key": _claim(_key(payload.values()), "{}-{}", keys),
            "name": _claim(name, "{} ({})", names),
            "payload": payload,
            "share": 1.0,
        }
    return list(found.values())


def check_factors(factors: Factors) -> None:
    for name, options in factors.items():
        if complaint := complaint_about(name, options):
            raise ValidationError({"factors": f"{quoted(name)}: {complaint}"})
    counts = [len(options) for options in factors.values()]
    if math.prod(counts) > MAX_COMBINATIONS:
        made = f"{' × '.join(map(str, counts[:10]))}{' × …' * (len(counts) > 10)}"
        complaint = (
            f"{made} options make more than the {MAX_COMBINATIONS} combinations that one "
            "experiment may have. Leave out a factor or some options, or take larger steps."
        )
        raise ValidationError({"factors": complaint})


def complaint_about(name: str, options: Sequence[Option]) -> str | None:
    if not name.strip() or len(name) > MAX_NAME_LENGTH or not name.isprintable():
        return f"Name a factor in one line of 1 to {MAX_NAME_LENGTH} characters."
    if not isinstance(options, list) or not 2 <= len(options) <= MAX_COMBINATIONS:
        return f"Give 2 to {MAX_COMBINATIONS} options, with today's first."
    seen: set[object] = set()
    for option in options:
        if isinstance(option, str):
            if len(option) > MAX_OPTION_LENGTH:
                return f"An option may have at most {MAX_OPTION_LENGTH:,} characters."
        elif not (isinstance(option, int | float) and abs(option) <= MAX_VALUE):
            return f"An option is text, true or false, or a number within ±{MAX_VALUE:g}."
        # Two that only read the same, such as 10 and "10", could not be told apart in results.
        label = option_label(option)
        if seen & {identity(option), label}:
            return f"{quoted(label)} is listed twice."
        seen |= {identity(option), label}
    return None


def options_in_use(factors: Factors, payloads: Sequence[Any]) -> dict[str, list[Option]]:
    """The factors, with only those options that one of the payloads has."""
    used = {(name, identity(payload[name])) for payload in payloads for name in factors}
    return {
        name: [option for option in options if (name, identity(option)) in used]
        for name, options in factors.items()
    }


def why_factors_spoiled(old: Factors | None, new: Factors | None) -> str | None:
    if (old or {}).keys() != (new or {}).keys():
        return "Earlier units saw no such combination. Duplicate the experiment to change factors."
    for name, options in (new or {}).items():
        had, has = ([identity(one) for one in listed] for listed in ((old or {})[name], options))
        if had[0] != has[0] or not set(had) <= set(has):
            return "Options can be added, but the first stays first. To drop one, retire it."
    return None


def _payloads(factors: Factors) -> list[dict[str, Option]]:
    return [dict(zip(factors, options, strict=True)) for options in product(*factors.values())]


def _combination(factors: Factors, payload: Any) -> tuple[object, ...] | None:
    """What a payload stands for, if it holds one option of each factor and nothing else."""
    if not isinstance(payload, dict) or payload.keys() != factors.keys():
        return None
    if not all(isinstance(option, Option) for option in payload.values()):
        return None
    return tuple(identity(payload[name]) for name in factors)


def _labels(factors: Factors) -> dict[tuple[str, object], str]:
    """Each option as it stands in an arm's name: with its factor's, unless it speaks for itself."""
    uses = Counter(option for options in factors.values() for option in options)
    room = NAME_ROOM // len(factors) - 3
    labels: dict[tuple[str, object], str] = {}
    for name, options in factors.items():
        is_clear = all(
            isinstance(one, str) and len(one) > SHORT and uses[one] == 1 for one in options
        )
        prefix = "" if is_clear else f"{Truncator(name).chars(room // 2)} "
        for option in options:
            label = Truncator(prefix + option_label(option)).chars(min(room, 60))
            labels[name, identity(option)] = label
    return labels


def _key(options: Iterable[Option]) -> str:
    words = [
        slugify(option.replace("_", " "), allow_unicode=True)
        if isinstance(option, str)
        else option_label(option)
        for option in options
    ]
    room = min(KEY_ROOM // len(words) - 1, LONGEST_IN_A_KEY)
    return "_".join(word[:room].rstrip("-") or "other" for word in words)


def _claim(text: str, numbered: str, taken: set[str]) -> str:
    """The text or, if that is taken, the first numbered form of it that is free."""
    forms = (numbered.format(text, number) if number > 1 else text for number in count(1))
    free = next(form for form in forms if form.casefold() not in taken)
    taken.add(free.casefold())
    return free
