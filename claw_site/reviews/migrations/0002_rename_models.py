"""Rename models. Their tables keep their names."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("reviews", "0001_initial")]

    operations = [
        migrations.AlterModelTable("Item", "reviews_item"),
        migrations.RenameModel("Item", "AnnotationItem"),
        migrations.AlterModelTable("Opinion", "reviews_opinion"),
        migrations.RenameModel("Opinion", "StudyVerdict"),
    ]
