from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db.models import Q
from django.utils import timezone

from experiments.audit import COMMAND_LINE
from experiments.models import Experiment
from experiments.models.sources import Source
from experiments.reports.alerts import alert_contradiction
from experiments.results.afterwards.follow_ups import follow_up
from experiments.results.afterwards.late_rows import awaiting_rows
from experiments.results.updates import update_experiment
from experiments.transfer.sources.jobs import active_sources, sources_for

from .pull import pull_and_tell


class Command(BaseCommand):
    help = "Run the nightly update now, for one experiment or for all live ones."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("key", nargs="?")

    def handle(self, *, key: str | None, **options: Any) -> None:
        # A source that fails holds no update back. Its windows stay open, and the results say so.
        pull_and_tell(self, _sources_to_pull(key))
        awaiting = Q(pk__in=awaiting_rows(timezone.now()))
        unsettled = Q(status__in=Experiment.LIVE) | Q(is_followed=True) | awaiting
        chosen = Q(key=key) if key else unsettled
        experiments = list(Experiment.objects.filter(chosen).order_by("key"))
        if key and not experiments:
            raise CommandError(f"There is no experiment with the key {key!r}.")
        if not experiments:
            self.stdout.write("No experiment is running.")
        failed = []
        for experiment in experiments:
            try:
                text = _recompute(experiment)
            except Exception as error:  # one failing experiment holds up no other
                failed.append(experiment.key)
                self.stderr.write(f"{experiment.key}: {type(error).__name__}: {error}")
            else:
                self.stdout.write(f"{experiment.key}: {text}")
        if failed:
            raise CommandError(f"The update failed for {', '.join(failed)}.")


def _recompute(experiment: Experiment) -> str:
    now = timezone.now()
    if snapshot := update_experiment(experiment.pk, now, actor=COMMAND_LINE):
        return snapshot.verdict_text
    if not experiment.is_followed:
        return f"{experiment.status}; not updated."
    follow_up(experiment, now)
    alert_contradiction(experiment.pk, now)
    experiment.refresh_from_db()
    return experiment.contradiction or "concluded; its slow metrics do not contradict the decision."


def _sources_to_pull(key: str | None) -> list[Source]:
    if not key:
        return list(active_sources())  # one of them may give a draft its first units
    experiment = Experiment.objects.filter(key=key).first()
    return sources_for(experiment, timezone.now()) if experiment else []
