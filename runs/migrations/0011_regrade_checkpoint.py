"""Add the table that makes a regrade atomic."""

import django.db.models.deletion
from django.db import migrations, models

import tasks_app.fields


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0010_publication_checks"),
    ]

    operations = [
        migrations.CreateModel(
            name="RegradeCheckpoint",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="regrade_checkpoint",
                        serialize=False,
                        to="runs.run",
                    ),
                ),
                ("run_columns", tasks_app.fields.SanitizedJSONField(default=dict)),
                ("trial_columns", tasks_app.fields.SanitizedJSONField(default=list)),
            ],
        ),
    ]
