from contextlib import suppress

import psutil
import pytest

from tests.claw_site.operations.process_helpers import find_site_processes
from tests.support.servers import PostgresServer


@pytest.fixture
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture(autouse=True)
def kill_site_processes(cli):
    yield
    for process in find_site_processes(cli):
        with suppress(psutil.NoSuchProcess):
            process.kill()
