from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError
from django.utils import timezone

from experiments.errors import Refused
from manyarm.operations import backups


class Command(BaseCommand):
    help = "Write the database and the generated secret to one file. Serving can go on."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("path", type=Path, help="a new file, or a folder to put one in")

    def handle(self, *, path: Path, **options: Any) -> None:
        now = timezone.now()
        if path.is_dir():
            path /= f"manyarm-{now:%Y%m%dT%H%M%SZ}.zip"
        if not path.parent.is_dir():
            raise CommandError(f"There is no folder {path.parent}.")
        try:
            backups.back_up(path, now)
        except (Refused, OSError, DatabaseError) as error:
            raise CommandError(f"No backup was made. {error}") from None
        self.stdout.write(str(path))
