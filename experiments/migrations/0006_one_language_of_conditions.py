"""Respell filters and targeting, so that each keeps the meaning that it had in 0.1.0."""

from typing import Any

from django.db import migrations

from experiments.models.conditions import respell_filters, spell_out_empty_groups


def respell(apps: Any, schema_editor: Any) -> None:
    metrics = apps.get_model("experiments", "Metric").objects
    for pk, filters in list(metrics.values_list("pk", "filters")):
        metrics.filter(pk=pk).update(filters=respell_filters(filters))
    for experiment in apps.get_model("experiments", "Experiment").objects.only("targeting"):
        targeting = spell_out_empty_groups(experiment.targeting)
        if targeting != experiment.targeting:
            experiment.targeting = targeting
            experiment.save(update_fields=["targeting"])


class Migration(migrations.Migration):
    dependencies = [("experiments", "0005_correctable_observations")]

    operations = [migrations.RunPython(respell)]
