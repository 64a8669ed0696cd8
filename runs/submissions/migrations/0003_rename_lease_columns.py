"""Give an upload the columns of `runs.models.LeasedModel`."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("submissions", "0002_rename_models")]

    operations = [
        migrations.RenameField("upload", "holder", "lease_owner"),
        migrations.RenameField("upload", "held_until", "lease_expires_at"),
    ]
