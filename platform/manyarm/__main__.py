"""The `manyarm` command."""

import sys

from manyarm.usage import describe_commands

NEEDS_NO_DATA = {"simulate", "help", "version", "--help", "-h", "--version"}
# Every other command finds the tables made and up to date. A backup must come before an upgrade,
# and `serve` and `restore` migrate only once no other server is using the data.
TAKES_TABLES_AS_THEY_ARE = {
    *("backup", "restore", "serve", "check", "dbshell", "diffsettings", "collectstatic"),
    *("migrate", "makemigrations", "showmigrations", "sqlmigrate", "spectacular"),
}


def main() -> None:
    name, *arguments = sys.argv[1:] or ["help"]
    if name in ("help", "--help", "-h") and not arguments:
        print(describe_commands())
    elif name == "analyze":  # starting Django would double a small file's time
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

            if name not in TAKES_TABLES_AS_THEY_ARE and {"-h", "--help"}.isdisjoint(arguments):
                _prepare_tables(name)
        execute_from_command_line(["manyarm", name, *arguments])
    except ImproperlyConfigured as error:
        sys.exit(f"manyarm: {error}")


def _prepare_tables(name: str) -> None:
    import django
    from django.core.management import get_commands

    django.setup()
    if name in get_commands():
        from manyarm.operations import installation

        installation.prepare_tables()


if __name__ == "__main__":
    main()
