"""Add the numbers of verified trials and discarded attempts, and the judge of each task group."""

from django.db import migrations, models

import tasks_app.fields


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0005_reword_labels"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="judges_by_group",
            field=tasks_app.fields.SanitizedJSONField(blank=True, default=dict),
        ),
        migrations.AddField(
            model_name="taskresult", name="verified", field=models.PositiveIntegerField(default=0)
        ),
        migrations.AddField(
            model_name="taskresult", name="discarded", field=models.PositiveIntegerField(default=0)
        ),
    ]
