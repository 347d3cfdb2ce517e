"""The `manyarm` command."""

import sys

NEEDS_NO_DATA = {"simulate", "help", "version", "--help", "-h", "--version"}


def main() -> None:
    name, *arguments = sys.argv[1:] or ["help"]
    if name == "analyze":  # starting Django would double a small file's time
        from experiments.transfer.finished_tests import command

        command.main(arguments)
    else:
        _run_with_django(name, arguments)


def _run_with_django(name: str, arguments: list[str]) -> None:
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    from manyarm import data_directory

    try:
        if name not in NEEDS_NO_DATA:
            data_directory.prepare()
            import manyarm.settings  # noqa: F401  (Django would hide a wrong setting's message)
        execute_from_command_line(["manyarm", name, *arguments])
    except ImproperlyConfigured as error:
        sys.exit(f"manyarm: {error}")


if __name__ == "__main__":
    main()
