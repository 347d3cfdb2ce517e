from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from experiments.transfer.finished_tests import command
from experiments.transfer.reading.errors import FileError


class Command(BaseCommand):
    """For `manyarm help` and `call_command`. The command line goes straight to `command.main`."""

    help = command.HELP
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        command.add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> str:
        try:
            return command.report(options)
        except FileError as error:
            raise CommandError(error) from None
