"""Rename models. Their tables keep their names."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("runs", "0001_initial")]

    operations = [
        migrations.AlterModelTable("Act", "runs_act"),
        migrations.RenameModel("Act", "RunLogEntry"),
    ]
