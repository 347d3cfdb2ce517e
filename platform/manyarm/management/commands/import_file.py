from argparse import ArgumentParser
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.utils import timezone

from experiments.models import Experiment
from experiments.models.imports import Import, Upload
from experiments.transfer import imports, uploads
from experiments.transfer.reading.errors import BadRow, FileError
from experiments.transfer.reading.options import Layout, Reading
from experiments.transfer.reading.unpacking import regular_file
from experiments.wording import quoted


class Command(BaseCommand):
    help = "Imports observations, assignments, links or an exported experiment."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--kind",
            choices=Import.Kind.values,
            help="By default: assignments with --experiment, bundle for a .zip, else observations.",
        )
        parser.add_argument("--experiment", metavar="KEY", help="The experiment of assignments.")
        parser.add_argument("--dry-run", action="store_true", help="Only say what would happen.")
        parser.add_argument("--skip-bad-rows", action="store_true", help="Import the rest.")
        parser.add_argument("--background", action="store_true", help="Leave it to a worker.")
        Layout.add_arguments(parser)
        Reading.add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        path, key, now = options["file"], options["experiment"], timezone.now()
        experiment = Experiment.objects.filter(key=key).first()
        if key and experiment is None:
            raise CommandError(f"There is no experiment {quoted(key)}.")
        kind = options["kind"] or imports.usual_kind(path.name, experiment)
        try:
            job = imports.new_import(path.name, kind, options, "Command line", now, experiment)
            if options["background"]:
                imports.enqueue(job, _upload(path, now))
                self.stdout.write(f"Queued as import {job.pk}. Follow it in the admin.")
                return
        except (FileError, OSError) as error:
            raise CommandError(error) from None
        imports.perform(job, path, self._show_progress)
        imports.update_results(job)
        for fault in job.faults:
            self.stderr.write(str(BadRow(**fault)))
        if job.state == Import.State.FAILED:
            hint = f" To undo it: manyarm undo_import {job.pk}" if job.has_written else ""
            raise CommandError(job.message + hint)
        self.stdout.write("\n".join([job.message, *job.notes]))
        if imports.why_not_undone(job) is None:
            self.stdout.write(f"To undo it: manyarm undo_import {job.pk}")

    def _show_progress(self, job: Import) -> None:
        if (job.updated_at - job.created_at).total_seconds() > 1:
            self.stderr.write(f"{job.get_state_display()}: {job.progress:.0%}", style_func=str)


def _upload(path: Path, now: datetime) -> Upload:
    with TemporaryDirectory(prefix="manyarm-") as folder:
        whole = regular_file(path, Path(folder))
        with whole.open("rb") as file:
            return uploads.save_upload(file.read, whole.stat().st_size, path.name, None, now)
