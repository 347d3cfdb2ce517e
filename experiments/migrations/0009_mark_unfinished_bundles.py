"""Release 0.1.0 left a bundle that was cut short as a plain draft, which could then be started."""

from typing import Any

from django.db import migrations
from django.db.models import Exists, OuterRef
from django.utils import timezone


def mark_unfinished(apps: Any, schema_editor: Any) -> None:
    units = apps.get_model("experiments", "Assignment").objects.filter(experiment=OuterRef("pk"))
    imports = apps.get_model("experiments", "Import").objects.filter(experiment=OuterRef("pk"))
    bundles = imports.filter(kind="bundle", dry_run=False)
    cut_short = Exists(bundles) & ~Exists(bundles.filter(state="done"))
    drafts = apps.get_model("experiments", "Experiment").objects.filter(status="draft")
    drafts.filter(Exists(units) | cut_short).update(unfinished=True, archived_at=timezone.now())


class Migration(migrations.Migration):
    dependencies = [("experiments", "0008_imports_that_can_be_undone")]
    operations = [migrations.RunPython(mark_unfinished, migrations.RunPython.noop)]
