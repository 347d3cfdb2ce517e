"""The experiment that a file's observation names, and so counts in alone."""

from collections.abc import Iterable

from experiments.metrics.events import events_of
from experiments.models import Experiment, Metric
from experiments.transfer.reading.errors import FileError
from experiments.transfer.reading.labels import finder
from experiments.wording import quoted

NOT_YET_MADE = -1


class Scopes:
    def __init__(self, bundled: str | None = None) -> None:
        """`bundled` is the key of a bundle's experiment, which is made only after the checks."""
        self._ids = dict(Experiment.objects.values_list("key", "pk"))
        if bundled:
            self._ids.setdefault(bundled, NOT_YET_MADE)
        self._keys = list(self._ids)
        self._find = finder(self._keys)
        self.foreign: str | None = None  # the first name that is no key here
        self._has_others = False

    def id_of(self, name: str) -> int | None:
        at = self._find(name)
        if at is None and self.foreign is None:
            self.foreign = name
        self._has_others |= name != self.foreign
        return None if at is None else self._ids[self._keys[at]]

    def check(self, events: Iterable[str]) -> None:
        """One unknown name may be another tool's for the whole file, if no second test is hurt."""
        wanted, metrics = set(events), Metric.objects.exclude(event="")
        reading = [one for one in metrics if wanted.intersection(events_of(one))]
        readers = Experiment.objects.filter(metric__in=reading)
        if self.foreign and (self._has_others or readers.count() > 1):
            raise FileError(
                f"No experiment has the key {quoted(self.foreign)}. Should such rows count in one "
                "experiment alone? If so, make it first, or leave them out with --where. If every "
                "row may count in all, set --no-experiment.",
                "no_experiment",
            )
