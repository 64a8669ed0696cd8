"""Rename fields, reverse relations and one choice label. No stored value changes."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("submissions", "0003_rename_lease_columns")]

    operations = [
        migrations.RenameField("upload", "stored_as", "storage_name"),
        migrations.RenameField("upload", "tries", "attempt_count"),
        migrations.RenameField("importbatch", "continues", "continued_run"),
        migrations.RenameField("importbatch", "family", "deduplication_key"),
        migrations.RenameField("importbatch", "marks", "scores_by_fingerprint"),
        migrations.RenameField("importbatch", "trace_files", "trace_file_ids"),
        migrations.RenameField("importbatch", "added", "added_count"),
        migrations.RenameField("importbatch", "known", "duplicate_count"),
        migrations.RenameField("importbatch", "injected", "injected_error_count"),
        migrations.AlterField("importbatch", "injected_error_count", models.PositiveIntegerField(default=0)),
        migrations.AlterField(
            "importbatch",
            "run",
            models.ForeignKey(on_delete=models.CASCADE, related_name="import_batches", to="runs.run"),
        ),
        migrations.AlterField(
            "importbatch",
            "upload",
            models.ForeignKey(
                on_delete=models.CASCADE, related_name="import_batches", to="submissions.upload"
            ),
        ),
        migrations.AlterField(
            "upload",
            "state",
            models.CharField(
                choices=[
                    ("waiting", "Waiting"),
                    ("imported", "Imported"),
                    ("refused", "Rejected"),
                    ("failed", "Failed"),
                ],
                db_index=True,
                default="waiting",
                max_length=10,
            ),
        ),
    ]
