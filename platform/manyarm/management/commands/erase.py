from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError
from django.utils import timezone

from experiments.audit import COMMAND_LINE
from experiments.events import erasure


class Command(BaseCommand):
    help = "Erase a unit's data, and that of every id linked to it. This cannot be undone."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("unit")
        parser.add_argument("--dry-run", action="store_true", help="only say what is held")

    def handle(self, *, unit: str, dry_run: bool, **options: Any) -> None:
        try:
            if dry_run:
                found = erasure.survey(unit)
            else:
                found = erasure.erase(unit, COMMAND_LINE, timezone.now())
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
        self.stdout.write(
            f"{'Would erase' if dry_run else 'Erased'}: ids {len(found.ids)}, "
            f"assignments {found.assignments:,}, observations {found.observations:,}, "
            f"tester entries {found.testers}."
        )
        if found.uploads:
            self.stdout.write(f"Also the uploaded files that may hold the id: {found.uploads}.")
        for key in found.still_in_targeting:
            self.stdout.write(f"The targeting of {key} names this id. Edit it, then erase again.")
