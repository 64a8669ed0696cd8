"""`python -m tests.on_postgres [pytest options]` runs the database tests on a temporary PostgreSQL server."""

import os
import subprocess
import sys

from tests.support.environment import PROJECT_ROOT
from tests.support.servers import PostgresServer

with PostgresServer() as server:
    command = [PROJECT_ROOT / "scripts" / "test", "--database-only", *sys.argv[1:]]
    sys.exit(subprocess.call(command, env=os.environ | {"DATABASE_URL": server.get_database_url()}))
