"""Each kind's carried tally equals a recount, through all that can happen to its rows."""

import random
from dataclasses import replace

import pytest

from experiments.design import lifecycle
from experiments.events.erasure import erase
from experiments.events.ingest import record_observations
from experiments.metrics import tallies
from experiments.metrics.tallies import refresh
from experiments.models import Experiment, Period
from experiments.results.analysis import analyse
from experiments.serving.links import link
from experiments.stats.aggregates.moments import ARM
from tests.factories import ACTOR, make_metric, make_running
from tests.metrics.rows import at, enrol, named, us

pytestmark = pytest.mark.django_db

METRICS = {
    "quantile": {"kind": "quantile", "event": "pay", "quantile": 0.8},
    "funnel": {"kind": "funnel", "steps": ["view", "cart", "pay"]},
    "active_days": {"kind": "active_days", "event": "view"},
    "net": {"kind": "sum", "event": "pay", "subtract_event": "refund", "subtract_window_hours": 9},
}
EVENTS = ["view", "view", "cart", "pay", "pay", "refund"]
START = 30 * 24 + 6


class Shop:
    """An old hourly test, whose new periods fold together."""

    def __init__(self, name, **options):
        make_metric(name, **METRICS[name], window_hours=4)
        values = {"cadence": "hourly", "max_days": 90, "segment_by": ["device"]} | options
        self.experiment = make_running(metric=name, ask_first=True, **values)
        self.random, self.exposed = random.Random(1), {}
        for hour in range(23):
            self.reweigh(0.5, hour)

    def reweigh(self, green, hour):
        with lifecycle.locked(self.experiment.pk) as locked:
            return lifecycle.open_period(locked, [1 - green, green], at(hour)).number

    def play(self, hour, units=30):
        period = self.reweigh(0.45 + 0.02 * (hour % 4), hour)
        for arm, device in [(0, "phone"), (0, "desk"), (1, "phone"), (1, "desk")]:
            new = named(f"{hour}{arm}{device}", units)
            enrol(self.experiment, new, arm, hour, period, attributes={"device": device})
            self.exposed |= dict.fromkeys(new, hour)
        fresh = [unit for unit, since in self.exposed.items() if since == hour]
        units = self.random.choices(fresh, k=4 * len(fresh)) + self.some(12)
        items = [self.observation(unit, hour) for unit in units]
        assert not record_observations(items, us(hour + 1)).rejected

    def some(self, count):
        return self.random.sample(sorted(self.exposed), count)

    def observation(self, unit, hour):
        """Ids are few enough to meet, and a repeat is a correction."""
        since = self.exposed[unit]
        return {
            "id": str(self.random.randrange(20_000)),
            "replace": True,
            "unit": unit,
            "event": self.random.choice(EVENTS),
            "value": round(self.random.lognormvariate(3, 1), self.random.choice([0, 2])),
            "timestamp": at(
                self.random.uniform(since - 0.3, min(hour + 1, since + 10))
            ).isoformat(),
        }


@pytest.mark.parametrize("name", METRICS)
def test_a_carried_tally_equals_a_recount(name, monkeypatch):
    shop, advance, carried = Shop(name), refresh.advance, []
    monkeypatch.setattr(refresh, "advance", lambda *given: carried.append(advance(*given)))
    for hour in range(START, START + 24, 3):
        shop.play(hour)
        link(*shop.some(2))
        if hour == START + 15:
            erase(shop.some(1)[0], ACTOR, at(hour))
        experiment = Experiment.objects.get()
        splits = tallies.sample_splits(experiment, at(hour + 1))
        definition = tallies.specify_tally(experiment, experiment.metric, [], [], splits)
        marks = replace(tallies.read_marks(at(hour + 1)), complete_us=us(hour + 0.5))
        carried.clear()
        recount = tallies.tally(definition, marks)
        if carried and (kept := carried[0]) is not None:
            assert kept.keys.tolist() == recount.keys.tolist()
            assert abs(kept.about(0.0) - recount.about(0.0)).max() < 1e-6
    assert kept is not None
    assert (kept.keys[ARM] < 0).any()


@pytest.mark.parametrize("name", METRICS)
def test_folded_periods_give_the_lift_that_they_gave_apart(name):
    shop = Shop(name)
    for hour in range(START, START + 4):
        shop.play(hour, units=60)
    together = analyse(Experiment.objects.get(), at(START + 20))
    Period.objects.update(fold=None)
    shop.experiment.tallies.all().delete()
    apart = analyse(Experiment.objects.get(), at(START + 20))
    assert together.primary.periods < apart.primary.periods
    means = [[arm.mean for arm in one.primary.observed] for one in (together, apart)]
    assert means[0] == pytest.approx(means[1])
    folded, plain = (one.review.look.fit for one in (together, apart))
    error = plain.covariance[1, 1] ** 0.5
    assert folded.difference[1] == pytest.approx(plain.difference[1], abs=error / 2)
    assert folded.covariance[1, 1] ** 0.5 == pytest.approx(error, rel=0.2)


@pytest.mark.parametrize("name", METRICS)
def test_a_personalised_test_compares_within_contexts(name):
    shop = Shop(name, personalise_by=["device"], cadence="nightly")
    for hour in (START, START + 1):
        shop.play(hour, units=60)
    analysis = analyse(Experiment.objects.get(), at(START + 20))
    control, green = analysis.results([0.5, 0.5], []).arms
    assert analysis.primary.closed.by_context.count.sum() == 480
    assert green.lift_interval[0] < green.mean - control.mean < green.lift_interval[1]
