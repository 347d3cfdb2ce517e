from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError
from django.utils import timezone

from experiments.jobs import runs
from experiments.models import Experiment
from experiments.models.reports import Delivery
from experiments.reports import deliveries
from experiments.reports.addresses import parse_addresses
from experiments.reports.digests import current_digest


class Command(BaseCommand):
    help = "Emails the current report now. It needs no worker."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("key", nargs="?", help="an experiment's key; all when left out")
        parser.add_argument(
            "--to", required=True, action="append", metavar="ADDRESS", help="may be repeated"
        )

    def handle(self, *args: Any, key: str | None, to: list[str], **options: Any) -> None:
        try:
            addresses = parse_addresses(to)
        except ValidationError as error:
            raise CommandError(error.messages[0]) from None
        if not addresses:
            raise CommandError("Give an email address after --to.")
        experiment = Experiment.objects.filter(key=key).first()
        if key is not None and experiment is None:
            raise CommandError(f"There is no experiment with the key {key!r}.")

        now, failures = timezone.now(), []
        content = current_digest(experiment, now)
        for delivery in deliveries.keep_message(content, addresses, now=now, queue=False):
            if delivery.state == Delivery.State.WAITING:
                with suppress(runs.TryAgain, runs.GiveUp):  # the delivery has recorded it
                    deliveries.attempt(delivery, now, last=True)
            if delivery.state == Delivery.State.SENT:
                self.stdout.write(f"Sent to {delivery.recipient}.")
            else:
                failures.append(f"Not sent to {delivery.recipient}: {delivery.error}")
        if failures:
            kept = "The report can be read, and sent again, under Deliveries in the admin."
            raise CommandError("\n".join([*failures, kept]))
