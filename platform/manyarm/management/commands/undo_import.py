from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.utils import timezone

from experiments.audit import COMMAND_LINE
from experiments.errors import Refused
from experiments.models.imports import Import
from experiments.transfer import imports

LISTED = 20


class Command(BaseCommand):
    help = "Removes what an import added, and brings back what it replaced."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("number", type=int, nargs="?", help="Leave it out to list the latest.")

    def handle(self, *, number: int | None, **options: Any) -> None:
        if number is None:
            self._list()
            return
        job = Import.objects.filter(pk=number).first()
        if job is None:
            raise CommandError(f"There is no import {number}. Leave it out to list the latest.")
        try:
            imports.undo(job, COMMAND_LINE, timezone.now())
        except Refused as error:
            raise CommandError(error) from None
        imports.update_results(job)
        self.stdout.write("\n".join([job.message, *job.notes]))

    def _list(self) -> None:
        lines = [
            f"{job.pk}: {job} ({job.kind}, {job.state}, {job.created_at:%Y-%m-%d %H:%M} UTC, "
            f"rows written: {job.written_rows:,})"
            for job in Import.objects.filter(dry_run=False, source=None)[:LISTED]
        ]
        self.stdout.write("\n".join(lines) or "Nothing has been imported.")
