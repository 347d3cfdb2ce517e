"""Release 0.1.0 told of a rollback only in its activity log."""

from itertools import pairwise
from typing import Any

from django.db import migrations


def fill_rollbacks(apps: Any, schema_editor: Any) -> None:
    experiments = apps.get_model("experiments", "Experiment").objects
    for experiment in experiments.filter(status="concluded").only("pk"):
        treatments = experiment.arms.filter(index__gt=0)
        arms = {f"Shipped {arm.name or arm.key} for everyone.": arm for arm in treatments}
        endings = experiment.activities.filter(kind="concluded").order_by("at", "id")
        for earlier, later in pairwise(endings):
            if arm := arms.get(earlier.text):
                arm.rolled_back_at, arm.rolled_back_by = later.at, later.actor
                arm.save(update_fields=["rolled_back_at", "rolled_back_by"])


class Migration(migrations.Migration):
    dependencies = [("experiments", "0015_spread_rollbacks_and_sent_forms")]
    operations = [migrations.RunPython(fill_rollbacks, migrations.RunPython.noop)]
