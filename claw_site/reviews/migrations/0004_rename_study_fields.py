"""Rename the study judge's score on an item, and the relation from a study to its verdicts."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("reviews", "0003_rename_lease_columns")]

    operations = [
        migrations.RenameField(model_name="annotationitem", old_name="rival", new_name="study_judge_score"),
        migrations.AlterField(
            model_name="studyverdict",
            name="study",
            field=models.ForeignKey(on_delete=models.CASCADE, related_name="verdicts", to="reviews.study"),
        ),
    ]
