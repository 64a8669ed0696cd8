"""Add the columns that record a run's configuration."""

from django.db import migrations

from tasks_app.fields import SanitizedJSONField, SanitizedTextField


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0007_fill_verified_trials_and_group_judges"),
    ]

    operations = [
        migrations.AddField("run", "agent", SanitizedTextField(blank=True)),
        migrations.AddField("run", "label", SanitizedTextField(blank=True)),
        migrations.AddField("run", "system_prompt", SanitizedTextField(blank=True, null=True)),
        migrations.AddField("run", "request_settings", SanitizedJSONField(blank=True, null=True)),
    ]
