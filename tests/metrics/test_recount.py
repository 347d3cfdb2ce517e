"""Random stories, told to the product and to a ledger, which must agree at every update."""

import csv
import io
import random
from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from experiments.design import lifecycle
from experiments.events.erasure import erase
from experiments.events.ingest import record_observations
from experiments.metrics.tallies import refresh
from experiments.models.fields import from_microseconds, to_microseconds
from experiments.results.updates import update_experiment
from experiments.serving.assignments import AssignRequest, assign
from experiments.serving.links import link
from experiments.serving.unlinking import unlink
from experiments.stats.aggregates.moments import ARM, COUNT, SEGMENT, WINDOW, YY, X, Y
from experiments.transfer.imports import jobs
from tests.factories import ACTOR, LAUNCH, make_metric, make_running
from tests.metrics.ledger import DAY, HOUR, SECOND, Exposure, Form, Ledger
from tests.metrics.rows import named
from tests.transfer.importing import exported, fresh, load, undo

pytestmark = pytest.mark.django_db

ARMS = ["control", "green"]
UNITS = named("u", 14)
STATES = ["open", "closed", "cut_short", "open"]
SPEND, REFUNDED = ("sum", "purchase", 0, 24), ("conversion", "refund", 6, 30)
MEASURES = {"spend": [SPEND], "refunded": [REFUNDED], "ratio": [REFUNDED, SPEND]}
# The length of a time's span, and how much of its ISO text is then written.
PRECISIONS = {1: 26, SECOND: 19, 60 * SECOND: 16, DAY: 10}


class Story:
    def __init__(self, seed):
        self.random, self.ledger = random.Random(seed), Ledger()
        self.now, self.value, self.imports = to_microseconds(LAUNCH), 1, []
        for key in ("spend", "refunded"):
            kind, event, delay, window = MEASURES[key][0]
            make_metric(key, kind=kind, event=event, delay_hours=delay, window_hours=window)
        make_metric("ratio", kind="ratio", event="", numerator="refunded", denominator="spend")
        self.experiments = {
            key: make_running(key, metric=metric, secondary_metrics=others, ask_first=True)
            for key, metric, others in [("a", "spend", ["ratio"]), ("b", "refunded", [])]
        }
        # Enough closed units that carrying a tally forward is the cheaper way.
        for key in self.experiments:
            for unit in named("idle", 40):
                self.enrol(key, unit)
        self.now += 3 * DAY

    @property
    def moment(self):
        return from_microseconds(self.now)

    def pick(self, options):
        return self.random.choice(list(options))

    def time(self, precision):
        """Text and its span: mostly near an exposure, or near the end of a window."""
        exposures = [one.first for one in self.ledger.exposures if one.unit in UNITS]
        near = self.pick(exposures or [self.now]) + self.pick([0, 0, 6, 24, 36]) * HOUR
        spread = self.pick([SECOND, HOUR, DAY])
        time = min(near + self.random.randint(-spread, spread), self.now)
        start = time - time % precision
        text = from_microseconds(start).isoformat(timespec="microseconds")
        return text[: PRECISIONS[precision]], (start, start + precision - 1)

    def observation(self, precision):
        """With a value that no other has. Ids are few, so that they meet."""
        self.value += 1
        event = self.pick(["purchase", "purchase", "refund"])
        text, span = self.time(precision)
        form = Form(self.pick(UNITS), event, self.value, span, self.pick([None, None, "a", "b"]))
        return (event, f"o{self.random.randrange(40)}"), form, text

    def load(self, header, rows, kind, experiment=None):
        """`add` says that rows which look like earlier ones are meant."""
        text = "\n".join(",".join(map(str, row)) for row in [header, *rows])
        job = load(text, kind, experiment, add=kind == "assignments")
        assert (job.state, job.new_rows) == ("done", len(rows)), (job.message, job.faults, text)
        self.imports.append(job)
        return job.pk

    def enrol(self, key=None, unit=None):
        key, unit = key or self.pick("ab"), unit or self.pick(UNITS)
        (reply,) = assign([AssignRequest(key, unit)], self.now)
        if reply.enrolled and not self.ledger.is_enrolled(key, unit):
            arm = ARMS.index(reply.arm)
            self.ledger.exposures.append(Exposure(key, unit, arm, self.now, self.now))

    def track(self):
        name, form, text = self.observation(self.pick(PRECISIONS))
        corrects, keeps_time = self.random.random() < 0.7, self.random.random() < 0.3
        item = {"id": name[1], "unit": form.unit, "event": form.event, "value": form.value}
        item |= {"experiment": form.experiment, "replace": corrects}
        item["timestamp"] = None if keeps_time else text
        assert not record_observations([item], self.now).rejected
        span = (self.now, self.now) if keeps_time else (form.span[0], min(form.span[1], self.now))
        self.ledger.send(name, replace(form, span=span), corrects=corrects, keeps_time=keeps_time)

    def import_observations(self):
        precision, forms, rows = self.pick([SECOND, DAY]), {}, {}
        for name, form, text in (self.observation(precision) for _ in range(6)):
            if precision == DAY or not text.endswith("00:00:00"):
                old = self.ledger.standing(name)
                forms[name] = form = replace(form, unit=old.unit) if old else form
                rows[name] = *name, form.unit, form.value, text, form.experiment or ""
        header = ["event", "id", "unit", "value", "time", "experiment"]
        origin = self.load(header, rows.values(), "observations")
        for name, form in forms.items():
            self.ledger.load(name, replace(form, origin=origin))

    def import_with_no_id(self):
        """Three orders, each at a moment of its own, whose values later files correct."""
        self.value += 1
        number = self.random.randrange(3)
        start = to_microseconds(LAUNCH) + 3 * DAY + (number + 1) * 7_001
        row = UNITS[number], "purchase", self.value, from_microseconds(start).isoformat()
        origin = self.load(["unit", "event", "value", "time"], [row], "observations")
        self.ledger.load(number, Form(*row[:3], (start, start), None, origin))

    def import_exposure(self):
        key, unit, arm = self.pick("ab"), self.pick(UNITS), self.pick([0, 1])
        if not self.ledger.is_enrolled(key, unit):
            text, (first, last) = self.time(self.pick([60 * SECOND, DAY]))
            self.value += 1  # so that no two files are the same
            rows = [(unit, ARMS[arm], text, self.value)]
            origin = self.load(
                ["unit", "arm", "time", "x"], rows, "assignments", self.experiments[key]
            )
            if text.endswith("T00:00"):  # nothing but midnights
                last = first + DAY - 1
            self.ledger.exposures.append(Exposure(key, unit, arm, first, last + 1 - SECOND, origin))

    def link(self):
        anonymous, unit = self.random.sample(UNITS, 2)
        if self.ledger.can_link(anonymous, unit):
            origin = None
            if self.random.random() < 0.3:
                origin = self.load(["anonymous", "unit"], [(anonymous, unit)], "links")
            else:
                assert link(anonymous, unit)
            self.ledger.links[anonymous] = unit, origin

    def unlink(self):
        if self.ledger.links:
            anonymous = self.pick(self.ledger.links)
            assert unlink(anonymous, self.ledger.links.pop(anonymous)[0]) == 1

    def undo(self):
        if self.imports:
            job = self.imports.pop(self.random.randrange(len(self.imports)))
            assert undo(job).state == "undone"
            self.ledger.undo(job.pk)

    def erase(self):
        unit = self.pick(UNITS)
        erase(unit, ACTOR, self.moment)
        self.ledger.erase(unit)

    def pause_or_resume(self):
        key = self.pick("ab")
        pauses, pk = self.ledger.pauses[key], self.experiments[key].pk
        if pauses and pauses[-1][1] is None:
            lifecycle.resume(pk, ACTOR, self.moment)
            pauses[-1][1] = self.now
        else:
            lifecycle.pause(pk, ACTOR, self.moment)
            pauses.append([self.now, None])
            self.now += 3 * HOUR

    def update(self):
        self.now += self.random.randrange(20 * HOUR)
        for key, experiment in self.experiments.items():
            results = update_experiment(experiment.pk, self.moment).results
            experiment = fresh(experiment)
            for metric in [experiment.metric, *experiment.secondary_metrics.all()]:
                expected = self.ledger.count(key, self.now, *MEASURES[metric.key])
                assert self.tallied(experiment, metric) == expected
            assert [(arm.units, arm.total) for arm in results.arms] == self.totals(key)

    def tallied(self, experiment, metric):
        """What the update stored, from which the next will go on."""
        moments = refresh._load(experiment.tallies.get(metric=metric).groups)
        moments = moments.where(moments.keys[SEGMENT] == 0)
        sums = defaultdict(int)
        figures = moments.about(0.0)[[COUNT, Y, YY, X]].T
        for (arm, window), figure in zip(moments.keys[[ARM, WINDOW]].T, figures, strict=True):
            sums[int(arm), STATES[window]] += figure
        return {cell: figure.tolist() for cell, figure in sums.items()}

    def totals(self, key):
        cells = self.ledger.count(key, self.now, *MEASURES[self.experiments[key].metric.key])
        return [
            tuple(sum(cell[at] for (one, _), cell in cells.items() if one == arm) for at in (0, 1))
            for arm in range(len(ARMS))
        ]

    def tell(self, steps, actions):
        for action in self.random.choices(list(actions), list(actions.values()), k=steps):
            self.now += self.random.randrange(1, 600 * SECOND)
            getattr(self, action)()


LATER = {"track": 24, "import_observations": 5, "import_with_no_id": 2}
ACTIONS = LATER | {"enrol": 14, "import_exposure": 4, "link": 6, "unlink": 1, "undo": 4}
ACTIONS |= {"erase": 1, "pause_or_resume": 1.5, "update": 10}


@pytest.mark.parametrize("seed", range(2))
def test_every_update_equals_a_recount_and_frozen_exports_stay(seed, monkeypatch):
    # An import's own update would be dated today, long after the story.
    monkeypatch.setattr(jobs, "follow", lambda job: [])
    advance, carried = refresh.advance, Counter()

    def counted_advance(*arguments):
        moments = advance(*arguments)
        carried[moments is not None] += 1
        return moments

    monkeypatch.setattr(refresh, "advance", counted_advance)
    story = Story(seed)
    story.tell(160, ACTIONS)
    story.update()
    assert carried[True] >= 10

    experiment = story.experiments["a"]
    story.now += HOUR
    lifecycle.roll_back(experiment.pk, ACTOR, story.moment)
    results = update_experiment(experiment.pk, story.moment).results
    assert [(arm.units, arm.total) for arm in results.arms] == story.totals("a")
    frozen = {kind: exported(experiment, kind) for kind in ("outcomes", "observations")}
    story.tell(15, LATER)
    for kind, before in frozen.items():
        assert sorted(exported(experiment, kind).splitlines()) == sorted(before.splitlines())
    rows = csv.DictReader(io.StringIO(frozen["outcomes"].decode("utf-8-sig")))
    assert sum(float(row["outcome"]) for row in rows) == sum(arm.total for arm in results.arms)
