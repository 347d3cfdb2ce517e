from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError
from django.utils import timezone

from experiments.access.keys import create_key
from experiments.audit import COMMAND_LINE
from experiments.models import ApiKey


class Command(BaseCommand):
    help = "Create an API key and print it. Only its hash is stored, so it is shown once."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--scope", required=True, choices=ApiKey.Scope.values)
        parser.add_argument(
            "--origin", action="append", default=[], help="a site whose pages may use the key"
        )

    def handle(self, *, name: str, scope: str, origin: list[str], **options: Any) -> None:
        try:
            _, secret = create_key(name, scope, COMMAND_LINE, timezone.now(), origin)
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
        self.stdout.write(secret)
