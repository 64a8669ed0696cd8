"""Real PostgreSQL and S3 servers on loopback, for the duration of a test or of a CI step."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.environment import require_program, skip_or_fail
from tests.support.waiting import wait_until


def find_free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


class PostgresServer:
    def __enter__(self):
        debian_paths = Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")
        self.pg_ctl_path = shutil.which("pg_ctl") or max(debian_paths, default=None)
        if not self.pg_ctl_path:
            skip_or_fail("PostgreSQL is not installed: apt-get install postgresql")
        self.directory = Path(tempfile.mkdtemp(prefix="clawboard-pg-"))
        # PostgreSQL does not run as root.
        self.os_user = "nobody" if os.geteuid() == 0 else None
        if self.os_user:
            shutil.chown(self.directory, self.os_user)
        (self.port,) = find_free_ports(1)
        self._run_pg_ctl("init", "-o", "--username=clawboard --auth=trust --encoding=UTF8 --no-sync")
        self.start_server()
        return self

    def __exit__(self, *_):
        self.stop_server()
        shutil.rmtree(self.directory)

    def _run_pg_ctl(self, *arguments):
        command = [self.pg_ctl_path, "--silent", "--wait", "-D", self.directory / "data", *arguments]
        subprocess.run(command, user=self.os_user, cwd=self.directory, check=True)

    def start_server(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.directory} -c fsync=off"
        self._run_pg_ctl("start", "-o", options, "-l", self.directory / "log")

    def stop_server(self):
        self._run_pg_ctl("stop", "-m", "immediate")

    def get_database_url(self, database="postgres"):
        return f"postgresql://clawboard@127.0.0.1:{self.port}/{database}"

    def create_database(self, database):
        import psycopg

        with psycopg.connect(self.get_database_url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {database}")
        return self.get_database_url(database)


@contextmanager
def start_s3_server(directory):
    """Start SeaweedFS in `directory`, and yield the environment variables that select a new bucket in it."""
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    weed = require_program("weed", "micromamba install -c conda-forge seaweedfs")
    port_flags = []
    for component in ("master", "volume", "filer", "s3"):
        port_flags += [f"-{component}.port", f"-{component}.port.grpc"]
    ports = dict(zip(port_flags, find_free_ports(len(port_flags)), strict=True))
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['-s3.port']}",
        "AWS_ACCESS_KEY_ID": "clawboard",
        "AWS_SECRET_ACCESS_KEY": "clawboard-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "CLAWBOARD_S3_BUCKET": "evidence",
    }
    directory.mkdir()
    command = [
        weed,
        "server",
        "-s3",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-s3.port.iceberg=0",
        f"-dir={directory}",
        "-master.volumeSizeLimitMB=16",
        "-volume.max=40",
        *(f"{flag}={port}" for flag, port in ports.items()),
    ]
    client = boto3.client(
        "s3",
        endpoint_url=variables["AWS_ENDPOINT_URL"],
        region_name="us-east-1",
        aws_access_key_id=variables["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=variables["AWS_SECRET_ACCESS_KEY"],
    )

    def probe_bucket():
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket="evidence")
            client.put_object(Bucket="evidence", Key="probe", Body=b"x" * 4096)
            return client.delete_object(Bucket="evidence", Key="probe")
        except (BotoCoreError, ClientError):
            time.sleep(0.3)

    with (directory / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=directory, env=os.environ | variables, stdout=log, stderr=log)
    try:
        wait_until(probe_bucket)
        yield variables
    finally:
        server.kill()
        server.wait()
