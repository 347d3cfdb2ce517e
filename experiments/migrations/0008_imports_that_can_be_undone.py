import django.db.models.deletion
from django.db import migrations, models

import experiments.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("experiments", "0007_a_row_for_each_linked_id"),
    ]

    operations = [
        migrations.AddField(
            model_name="experiment",
            name="imported_until",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="experiment",
            name="unfinished",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name="import",
            name="before",
            field=models.JSONField(
                help_text="Its experiment, if that had no units yet.", null=True
            ),
        ),
        migrations.AddField(
            model_name="import",
            name="digest",
            field=models.CharField(blank=True, db_index=True, max_length=64),
        ),
        migrations.AddField(
            model_name="import",
            name="erased",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="import",
            name="events",
            field=models.JSONField(default=list, help_text="The names that its observations have."),
        ),
        migrations.AddField(
            model_name="import",
            name="finishes",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="experiments.import",
            ),
        ),
        migrations.AddField(
            model_name="import",
            name="question",
            field=models.CharField(
                blank=True, help_text="The option that it asks for.", max_length=30
            ),
        ),
        migrations.AddField(
            model_name="import",
            name="replaced_rows",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="import",
            name="undone_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="import",
            name="undone_by",
            field=models.CharField(blank=True, max_length=255),
        ),
        migrations.AddField(
            model_name="import",
            name="zero_rows",
            field=models.BigIntegerField(
                default=0, help_text="Left out, as the event did not happen."
            ),
        ),
        migrations.AddField(
            model_name="period",
            name="imported",
            field=models.BooleanField(
                default=False, help_text="A day of a file that gave no weights."
            ),
        ),
        migrations.AddField(
            model_name="snapshot",
            name="follows_import",
            field=models.BooleanField(default=False, help_text="It neither acts nor alerts."),
        ),
        migrations.AlterField(
            model_name="import",
            name="experiment",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="experiments.experiment",
            ),
        ),
        migrations.AlterField(
            model_name="import",
            name="state",
            field=models.CharField(
                choices=[
                    ("waiting", "Waiting"),
                    ("checking", "Checking"),
                    ("writing", "Writing"),
                    ("done", "Done"),
                    ("failed", "Failed"),
                    ("undoing", "Undoing"),
                    ("undone", "Undone"),
                ],
                default="waiting",
                max_length=10,
            ),
        ),
        migrations.CreateModel(
            name="UndoEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("unit", experiments.models.fields.IdField(db_index=True)),
                (
                    "label",
                    experiments.models.fields.IdField(
                        blank=True,
                        help_text="An observation's event, or the id that was linked to.",
                    ),
                ),
                ("time_us", models.BigIntegerField(null=True)),
                ("row", models.JSONField(null=True)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="undo_entries",
                        to="experiments.import",
                    ),
                ),
                (
                    "origin",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="experiments.import",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
    ]
