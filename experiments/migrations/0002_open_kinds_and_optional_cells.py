from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("experiments", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="metric",
            name="kind",
            field=models.CharField(default="conversion", max_length=20),
        ),
        migrations.AlterField(
            model_name="snapshot",
            name="cells",
            field=models.BinaryField(null=True),
        ),
    ]
