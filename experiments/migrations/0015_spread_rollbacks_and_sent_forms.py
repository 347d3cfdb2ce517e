from django.db import migrations, models

import experiments.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("experiments", "0014_sql_sources"),
    ]

    operations = [
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("sent_at", models.DateTimeField(db_index=True)),
                ("led_to", models.TextField(blank=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="arm",
            name="rolled_back_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="arm",
            name="rolled_back_by",
            field=models.TextField(blank=True, editable=False),
        ),
        migrations.AddField(
            model_name="experiment",
            name="spread",
            field=models.FloatField(
                blank=True,
                help_text="The standard deviation between units, for planning. A rate needs none.",
                null=True,
                validators=[experiments.models.fields.validate_positive],
            ),
        ),
    ]
