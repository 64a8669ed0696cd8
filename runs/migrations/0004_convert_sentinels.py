"""Convert the sentinel strings of version 0.1.0 to the columns that 0003 added.

This is a migration of its own because PostgreSQL can reject a schema change to a table whose rows were
updated earlier in the same transaction.
"""

from django.db import migrations

SUSPENDED_LEASE_OWNER = "set aside"
SENTENCE_BY_REASON = {
    "partly_regraded": "It is only partly regraded, so its scores come from two rubrics or judges.",
    "undeclared_errors": "Its traces show injected errors, though its error rate is declared as 0.",
    "duplicate_task_number": "It has two task ids with one number, so they cannot all be official tasks.",
}


def convert_sentinels(apps, schema_editor):
    trials = apps.get_model("runs", "Trial").objects
    trials.filter(lease_owner=SUSPENDED_LEASE_OWNER).update(lease_owner="", is_suspended=True)

    runs = apps.get_model("runs", "Run").objects
    for reason, sentence in SENTENCE_BY_REASON.items():
        runs.filter(unranked_note=sentence).update(unranked_reason=reason, unranked_note="")
    runs.exclude(unranked_note="").update(unranked_reason="other")


def restore_sentinels(apps, schema_editor):
    trials = apps.get_model("runs", "Trial").objects
    trials.filter(is_suspended=True).update(lease_owner=SUSPENDED_LEASE_OWNER, is_suspended=False)

    runs = apps.get_model("runs", "Run").objects
    for reason, sentence in SENTENCE_BY_REASON.items():
        runs.filter(unranked_reason=reason).update(unranked_note=sentence)
    runs.update(unranked_reason="")


class Migration(migrations.Migration):
    dependencies = [("runs", "0003_leases_and_enums")]

    operations = [migrations.RunPython(convert_sentinels, restore_sentinels)]
