from typing import Any

from django.db import migrations, models

from experiments.models.encryption import encrypt
from experiments.models.reports import new_encrypted_secret


def overwrite_what_is_freed(apps: Any, editor: Any) -> None:
    """Or the plain text would stay in the unused parts of SQLite's file."""
    if editor.connection.vendor == "sqlite":
        editor.execute("PRAGMA secure_delete = ON")


def encrypt_channels(apps: Any, editor: Any) -> None:
    for channel in apps.get_model("experiments", "Channel").objects.all():
        channel.encrypted_url = encrypt(channel.encrypted_url)
        channel.encrypted_secret = encrypt(channel.encrypted_secret)
        channel.save()


class Migration(migrations.Migration):
    dependencies = [("experiments", "0011_what_a_bundle_brings")]

    operations = [
        migrations.RunPython(overwrite_what_is_freed),
        migrations.RenameField("channel", "url", "encrypted_url"),
        migrations.RenameField("channel", "secret", "encrypted_secret"),
        migrations.AlterField("channel", "encrypted_url", models.TextField(editable=False)),
        migrations.AlterField(
            "channel",
            "encrypted_secret",
            models.TextField(default=new_encrypted_secret, editable=False),
        ),
        migrations.RunPython(encrypt_channels),
    ]
