"""Adds an upload's declared k, and what an import batch records for the plausibility checks."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("submissions", "0005_publication_checks")]

    operations = [
        migrations.AddField("upload", "trials", models.PositiveSmallIntegerField(null=True)),
        migrations.AddField("importbatch", "service_call_count", models.PositiveIntegerField(default=0)),
        migrations.AddField("importbatch", "failed_call_count", models.PositiveIntegerField(default=0)),
        migrations.AddField("importbatch", "has_content_fingerprints", models.BooleanField(default=False)),
    ]
