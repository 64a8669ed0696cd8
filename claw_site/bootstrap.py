"""Initialization of a data directory and its database."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from claw_site.leaderboard.paper_results import import_paper_results
from tasks_app.registration import register_builtin_suite


@contextmanager
def _acquire_database_lock() -> Iterator[None]:
    """Take a PostgreSQL advisory lock, since hosts that share the database do not share a lock file."""
    if connection.vendor != "postgresql":
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(hashtext('clawboard setup'))")
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock_all()")


def initialize_data_directory() -> None:
    """Apply migrations, register the built-in suite and import the paper's results. Idempotent."""
    with FileLock(settings.DATA_DIRECTORY / "setup.lock"), _acquire_database_lock():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0)
        register_builtin_suite()
        import_paper_results()


def create_first_admin() -> str | None:
    """Create the user `admin` and return its password. Return None if a superuser exists."""
    if User.objects.filter(is_superuser=True).exists():
        return None
    password = secrets.token_urlsafe(12)
    User.objects.create_superuser("admin", password=password)
    return password
