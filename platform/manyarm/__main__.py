"""The `manyarm` command."""

import sys

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line

from manyarm import data_directory

NEEDS_NO_DATA = {"analyze", "simulate", "help", "version", "--help", "-h", "--version"}


def main() -> None:
    arguments = sys.argv[1:] or ["help"]
    try:
        if arguments[0] not in NEEDS_NO_DATA:
            data_directory.prepare()
            import manyarm.settings  # noqa: F401  (Django would hide a wrong setting's message)
        execute_from_command_line(["manyarm", *arguments])
    except ImproperlyConfigured as error:
        sys.exit(f"manyarm: {error}")


if __name__ == "__main__":
    main()
