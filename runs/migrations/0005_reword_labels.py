"""Reword a choice label and a help text. No table changes."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0004_convert_sentinels"),
    ]

    operations = [
        migrations.AlterField(
            model_name="grading",
            name="kind",
            field=models.CharField(
                choices=[
                    ("graded", "Graded here"),
                    ("recomputed", "Recomputed with the recorded judge"),
                    ("claimed", "Claimed by the submitter"),
                    ("override", "Overridden"),
                ],
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="namedendpoint",
            name="name",
            field=models.SlugField(
                help_text="The name that selects it when a run is launched.", max_length=80, unique=True
            ),
        ),
    ]
