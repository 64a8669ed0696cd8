"""Rename models. Their tables keep their names."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("submissions", "0001_initial")]

    operations = [
        migrations.AlterModelTable("Part", "submissions_part"),
        migrations.RenameModel("Part", "ImportBatch"),
    ]
