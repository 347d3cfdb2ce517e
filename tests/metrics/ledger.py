"""What the docs say is counted, in plain Python. It shares no code with the product.

Times are microseconds. A span is the first and the last moment that a time may stand for.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

SECOND = 10**6
HOUR = 3600 * SECOND
DAY = 24 * HOUR


@dataclass(frozen=True)
class Form:
    """One form of an observation."""

    unit: str
    event: str
    value: int
    span: tuple[int, int]
    experiment: str | None = None
    origin: int | None = None  # the import that brought it


@dataclass(frozen=True)
class Exposure:
    experiment: str
    unit: str
    arm: int
    first: int
    last: int  # that a window's length runs from
    origin: int | None = None


class Ledger:
    def __init__(self):
        self.forms = defaultdict(list)  # by event and id; the last one stands
        self.exposures = []
        self.links = {}  # anonymous id: (the unit that it signed in as, origin)
        self.pauses = defaultdict(list)

    def person(self, unit):
        ids, size = {unit}, 0
        while size < len(ids):
            size = len(ids)
            for anonymous, (user, _) in self.links.items():
                if ids & {anonymous, user}:
                    ids |= {anonymous, user}
        return ids

    def is_enrolled(self, experiment, unit):
        ids = self.person(unit)
        return any(one.experiment == experiment and one.unit in ids for one in self.exposures)

    def can_link(self, anonymous, unit):
        return anonymous not in self.links and unit not in self.person(anonymous)

    def standing(self, name):
        return self.forms[name][-1] if self.forms[name] else None

    def send(self, name, form, *, corrects, keeps_time):
        old = self.standing(name)
        if old is None or corrects:
            self.forms[name].append(replace(form, span=old.span) if old and keeps_time else form)

    def load(self, name, form):
        if old := self.standing(name):
            form = replace(form, experiment=form.experiment or old.experiment)
            if form.span[0] <= old.span[0] and old.span[1] <= form.span[1]:
                form = replace(form, span=old.span)
        self.forms[name].append(form)

    def undo(self, origin):
        for forms in self.forms.values():
            forms[:] = [form for form in forms if form.origin != origin]
        self.exposures = [one for one in self.exposures if one.origin != origin]
        self.links = {one: link for one, link in self.links.items() if link[1] != origin}

    def erase(self, unit):
        ids = self.person(unit)
        for forms in self.forms.values():
            while any(form.unit in ids for form in forms):
                del forms[0]
        self.exposures = [one for one in self.exposures if one.unit not in ids]
        self.links = {one: link for one, link in self.links.items() if one not in ids}

    def count(self, experiment, now, outcome, denominator=None):
        """By arm and state of window: units, and the sums of y, y² and history or denominator.

        A measure is (kind, event, delay, window), in hours.
        """
        measures = [outcome, denominator] if denominator else [outcome]
        length = max(delay + window for _, _, delay, window in measures) * HOUR
        seen = [forms[-1] for forms in self.forms.values() if forms]
        seen = [one for one in seen if one.experiment in (None, experiment) and one.span[0] <= now]
        sums, counted = defaultdict(lambda: [0, 0, 0, 0]), set()
        for exposure in sorted(self.exposures, key=lambda one: one.first):
            if exposure.experiment != experiment or exposure.unit in counted:
                continue
            counted |= (ids := self.person(exposure.unit))
            own = [one for one in seen if one.unit in ids]
            y = _outcome(outcome, exposure, own)
            x = (
                _outcome(denominator, exposure, own)
                if denominator
                else _history(outcome, exposure, own)
            )
            cell = sums[exposure.arm, self._state(exposure, exposure.last + length, now)]
            for at, figure in enumerate([1, y, y * y, x]):
                cell[at] += figure
        return dict(sums)

    def _state(self, exposure, closes, now):
        """Every pause here is too long to be negligible."""
        if closes > now:
            return "open"
        pauses = self.pauses[exposure.experiment]
        spoiled = any(start < closes and exposure.first < (end or now) for start, end in pauses)
        return "cut_short" if spoiled else "closed"


def _outcome(measure, exposure, forms):
    kind, event, delay, window = measure
    opens, closes = exposure.first + delay * HOUR, exposure.last + (delay + window) * HOUR
    inside = [one for one in forms if one.span[1] >= opens and one.span[0] < closes]
    return _reduce(kind, [one.value for one in inside if one.event == event])


def _history(measure, exposure, forms):
    kind, event, _, _ = measure
    start, end = exposure.first - 28 * DAY, exposure.first - 600 * SECOND
    before = [one for one in forms if start <= one.span[0] and one.span[1] < end]
    return _reduce(kind, [o.value for o in before if (o.unit, o.event) == (exposure.unit, event)])


def _reduce(kind, values):
    return {"sum": sum(values), "count": len(values), "conversion": int(bool(values))}[kind]
