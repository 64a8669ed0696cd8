"""The lock that serializes imports and moderation actions."""

from tasks_app.models import Suite


def acquire_import_lock() -> None:
    """Lock the first suite's row until the transaction ends.

    Two uploads of one run must not both create it, and a run must not be published while an import extends it.
    """
    list(Suite.objects.select_for_update(no_key=True).order_by("pk").values_list("pk")[:1])
