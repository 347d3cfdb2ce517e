import time
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.utils import timezone

from experiments.models.sources import Pull, Source
from experiments.transfer.sources import editing, jobs
from experiments.transfer.sources.findings import describe_pull
from experiments.wording import printable, quoted


class Command(BaseCommand):
    help = "Pull rows now, from one source or from all."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("key", nargs="?")
        parser.add_argument(
            "--all", action="store_true", help="Read the whole history, not just the look-back."
        )

    def handle(self, *, key: str | None, **options: Any) -> None:
        sources = list(Source.objects.filter(key=key) if key else jobs.active_sources())
        if key and not sources:
            raise CommandError(f"There is no source with the key {quoted(key)}.")
        if key and (reason := jobs.why_not_pulled(sources[0])):
            raise CommandError(reason)
        if not sources:
            self.stdout.write("There is no source to pull.")
        if options["all"]:
            for source in sources:
                editing.read_again(source.pk)
        if failed := pull_and_tell(self, sources):
            raise CommandError(f"The pull failed for {', '.join(failed)}.")


def pull_and_tell(command: BaseCommand, sources: list[Source]) -> list[str]:
    """Returns the keys of those that failed."""
    shown = time.monotonic()

    def show_progress(pull: Pull) -> None:
        nonlocal shown
        if time.monotonic() - shown > 2 and pull.state == Pull.State.RUNNING:
            shown = time.monotonic()
            text = f"{pull.source}: {pull.progress:.0%}, {pull.read_rows:,} rows read"
            command.stderr.write(text, style_func=str)

    failed = []
    for source in jobs.in_order(sources):
        pull = jobs.pull(source, timezone.now(), show_progress) or _await_successor(source)
        if pull is None:
            failed.append(source.key)
            command.stderr.write(f"{source}: it was changed meanwhile, or the pull was cut short.")
            continue
        for cause in pull.faults:
            command.stderr.write(f"{source}: left out because {cause}")
        if pull.error:
            failed.append(source.key)
            command.stderr.write(f"{source}: " + "\n".join(map(printable, pull.error.splitlines())))
        else:
            command.stdout.write(f"{source}: {describe_pull(pull)}")
    return failed


def _await_successor(source: Source) -> Pull | None:
    """Whoever asked for a pull counts on the rows being there, even if a later pull took over."""
    while current := Source.objects.filter(pk=source.pk).exclude(last_pull=None).first():
        pull = current.last_pull
        if pull and not pull.is_alive:
            return None if pull.state == Pull.State.RUNNING else pull
        time.sleep(0.5)
    return None
