"""Recomputes alias keys, in which a separator between two digits is now significant."""

import re
from typing import Any

from django.db import migrations


def recompute_alias_keys(apps: Any, schema_editor: Any) -> None:
    """Keys that were distinct remain distinct, so the unique constraint holds."""
    for alias in apps.get_model("leaderboard", "Alias").objects.all():
        hyphenated_name = re.sub(r"[\s_-]+", "-", alias.name)
        alias.key = re.sub(r"(?<!\d)-|-(?!\d)", "", hyphenated_name).casefold()
        alias.save(update_fields=["key"])


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0001_initial")]

    operations = [migrations.RunPython(recompute_alias_keys, migrations.RunPython.noop)]
