import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.utils import timezone

from experiments.models import Experiment
from experiments.transfer import exports
from experiments.wording import quoted


class Command(BaseCommand):
    help = "Writes an experiment's results or rows as CSV, or all of it as a zip (bundle)."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("key")
        parser.add_argument("kind", choices=exports.KINDS)
        parser.add_argument("--output", "-o", type=Path, help="By default, standard output.")

    def handle(self, *args: Any, **options: Any) -> None:
        experiment = Experiment.objects.filter(key=options["key"]).first()
        if experiment is None:
            raise CommandError(f"There is no experiment {quoted(options['key'])}.")
        chunks = exports.export(experiment, options["kind"], timezone.now()).chunks
        try:
            if options["output"]:
                with options["output"].open("wb") as file:
                    file.writelines(chunks)
            else:
                sys.stdout.buffer.writelines(chunks)
        except OSError as error:
            raise CommandError(f"The export was not written whole: {error}") from None
