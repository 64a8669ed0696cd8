"""Rename the lease columns, and add the columns that replace sentinel strings. 0004 fills them."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("runs", "0002_rename_models")]

    operations = [
        migrations.RemoveIndex("trial", "held_trials"),
        migrations.RenameField("trial", "holder", "lease_owner"),
        migrations.RenameField("trial", "held_until", "lease_expires_at"),
        migrations.AddIndex(
            "trial",
            models.Index(
                fields=["run", "lease_expires_at"],
                condition=models.Q(lease_expires_at__isnull=False),
                name="leased_trials",
            ),
        ),
        migrations.AddField("trial", "is_suspended", models.BooleanField(default=False)),
        migrations.RenameField("run", "unranked", "unranked_note"),
        migrations.AddField(
            "run",
            "unranked_reason",
            models.CharField(
                blank=True,
                max_length=30,
                choices=[
                    (
                        "partly_regraded",
                        "It is only partly regraded, so its scores come from two rubrics or judges.",
                    ),
                    (
                        "undeclared_errors",
                        "Its traces show injected errors, though its error rate is declared as 0.",
                    ),
                    (
                        "duplicate_task_number",
                        "It has two task ids with one number, so they cannot all be official tasks.",
                    ),
                    ("other", "Other"),
                ],
            ),
        ),
        migrations.AlterField(
            "runlogentry",
            "run",
            models.ForeignKey(
                "runs.run",
                on_delete=django.db.models.deletion.SET_NULL,
                null=True,
                related_name="log_entries",
            ),
        ),
        migrations.AlterField(
            "runlogentry",
            "verb",
            models.CharField(
                max_length=20,
                choices=[
                    ("launched", "Launched"),
                    ("cancelled", "Cancelled"),
                    ("resumed", "Resumed"),
                    ("retried", "Retried"),
                    ("set the spending cap", "Spending Cap Set"),
                    ("regraded", "Regraded"),
                    ("uploaded", "Uploaded"),
                    ("edited", "Edited"),
                    ("published", "Published"),
                    ("withdrawn", "Withdrawn"),
                    ("replaced", "Replaced"),
                    ("merged", "Merged"),
                    ("discarded", "Discarded"),
                    ("studied", "Studied"),
                    ("purged a secret", "Secret Purged"),
                ],
            ),
        ),
    ]
