"""Consistent dumps of a live database, with SQLite's and PostgreSQL's own tools."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from django.db import connection

from runs.errors import OperationError


def dump_database(dump_path: Path) -> None:
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM INTO %s", [str(dump_path)])
    else:
        _run_postgres_client("pg_dump", "--format=custom", f"--file={dump_path}")


def restore_database(dump_path: Path) -> None:
    """Load the dump at `dump_path` into the empty default database, atomically."""
    if connection.vendor == "sqlite":
        with closing(sqlite3.connect(dump_path)) as dump_connection:
            dump_connection.backup(connection.connection)
    else:
        _run_postgres_client(
            "pg_restore", "--no-owner", "--no-privileges", "--single-transaction", str(dump_path)
        )


def _run_postgres_client(program: str, *arguments: str) -> None:
    if not shutil.which(program):
        raise OperationError(f"{program} is not installed. It is one of PostgreSQL's client programs.")
    command = [program, f"--dbname={connection.settings_dict['NAME']}", *arguments]
    environment = os.environ | _build_libpq_variables()
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode:
        raise OperationError(f"{program} failed: {result.stderr.strip()}")


def _build_libpq_variables() -> dict[str, str]:
    """Return the connection settings as PG* variables, so that the password is not on a command line."""
    database_settings = connection.settings_dict
    variables = {}
    for name in ("HOST", "PORT", "USER", "PASSWORD"):
        if database_settings[name]:
            variables[f"PG{name}"] = str(database_settings[name])
    for name, value in database_settings["OPTIONS"].items():
        if name.startswith("ssl"):
            variables[f"PG{name.upper()}"] = str(value)
    return variables
