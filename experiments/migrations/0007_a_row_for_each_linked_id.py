"""Release 0.1.0 stored every ordered pair of a person's ids. Now each id has a row.

A new row takes the id of the pair (unit, person), which was made by the same link. So the marks
that snapshots and tallies hold select the same links as before.
"""

from collections import defaultdict
from typing import Any

from django.db import migrations, models

import experiments.models.fields

FOREVER = 2**63 - 1


def fill_linked_ids(apps: Any, schema_editor: Any) -> None:
    pairs = apps.get_model("experiments", "Alias").objects.order_by("pk")
    linked_id = apps.get_model("experiments", "LinkedId")
    made = dict(pairs.filter(signed_in=True).values_list("unit", "other"))
    history, members = _replay(made)
    numbers = {
        (unit, other): pk
        for pk, unit, other in pairs.values_list("pk", "unit", "other").iterator(10_000)
        if other in history.get(unit, ())
    }
    rows = []
    for unit, persons in history.items():
        ids = [numbers[unit, person] for person in persons]
        for pk, until, person in zip(ids, [*ids[1:], FOREVER], persons, strict=True):
            rows.append(
                linked_id(pk=pk, unit=unit, person=person, signed_in_as=made.get(unit), until=until)
            )
        if len(rows) >= 5_000:
            linked_id.objects.bulk_create(rows)
            rows = []
    linked_id.objects.bulk_create(rows)
    if last := pairs.last():
        _number_from(last.pk, schema_editor)
    _drop_conflicts_of_links(
        apps, {unit: members[persons[-1]] for unit, persons in history.items()}
    )


def _replay(made: dict[str, str]) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Each id's persons in turn, and each person's ids."""
    history: dict[str, list[str]] = defaultdict(list)
    members: dict[str, list[str]] = {}
    for anonymous, unit in made.items():
        kept, lost = (history[one][-1] if history[one] else one for one in (anonymous, unit))
        if len(members.get(lost, ())) > len(members.get(kept, ())):
            kept, lost = lost, kept
        if kept not in members:
            members[kept], history[kept] = [kept], [kept]
        for one in members.pop(lost, [lost]):
            members[kept].append(one)
            history[one].append(kept)
    return history, members


def _number_from(highest: int, schema_editor: Any) -> None:
    """A later link must lie above every mark that is stored."""
    if schema_editor.connection.vendor == "postgresql":
        sql = "SELECT setval(pg_get_serial_sequence('experiments_linkedid', 'id'), %s)"
    else:
        sql = "UPDATE sqlite_sequence SET seq = %s WHERE name = 'experiments_linkedid'"
    schema_editor.execute(sql, [highest])


def _drop_conflicts_of_links(apps: Any, ids: dict[str, list[str]]) -> None:
    """The health check now finds these from the links, so that undoing one clears it."""
    assignments = apps.get_model("experiments", "Assignment").objects
    for conflict in list(apps.get_model("experiments", "Conflict").objects.all()):
        if conflict.unit in ids:
            own = assignments.filter(experiment=conflict.experiment_id, unit__in=ids[conflict.unit])
            if len(set(own.values_list("arm", flat=True))) > 1:
                conflict.delete()


class Migration(migrations.Migration):
    dependencies = [("experiments", "0006_one_language_of_conditions")]
    operations = [
        migrations.CreateModel(
            name="LinkedId",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("unit", experiments.models.fields.IdField()),
                (
                    "person",
                    experiments.models.fields.IdField(
                        help_text="The one of the person's ids that is hashed for them all."
                    ),
                ),
                (
                    "signed_in_as",
                    experiments.models.fields.IdField(
                        help_text="The id that this one was linked to.", null=True
                    ),
                ),
                (
                    "until",
                    models.BigIntegerField(
                        db_default=FOREVER, help_text="The id of the row that followed this one."
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["person", "until", "unit"], name="linked_id_by_person")
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("unit", "until"), name="linked_id_once")
                ],
            },
        ),
        migrations.RunPython(fill_linked_ids),
        migrations.DeleteModel(name="Alias"),
    ]
