"""Give a study the columns of `runs.models.LeasedModel`.

An idle study of version 0.1.0 has a past expiry instead of none. Both mean that it is available.
"""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("reviews", "0002_rename_models")]

    operations = [
        migrations.RenameField("study", "holder", "lease_owner"),
        migrations.RenameField("study", "held_until", "lease_expires_at"),
        migrations.AlterField("study", "lease_expires_at", models.DateTimeField(null=True)),
    ]
