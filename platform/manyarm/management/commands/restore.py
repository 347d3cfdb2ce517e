import os
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError

from experiments.errors import Refused
from manyarm.data_directory import generated_secret
from manyarm.operations import backups, installation

from .serve import claim_data_directory


class Command(BaseCommand):
    help = "Put back what `manyarm backup` saved. Stop Manyarm first."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("path", type=Path)
        parser.add_argument("--replace", action="store_true", help="overwrite the present data")

    def handle(self, *, path: Path, replace: bool, **options: Any) -> None:
        claim_data_directory()
        try:
            taken_at = backups.restore(path, replace=replace)
        except (Refused, OSError, DatabaseError) as error:
            raise CommandError(f"Nothing was restored. {error}") from None
        # Migrations encrypt, and must use the secret that later processes will read.
        settings.SECRET_KEY = os.environ.get("MANYARM_SECRET_KEY") or generated_secret()
        installation.prepare_tables()
        self.stdout.write(f"Restored the backup of {taken_at}.")
