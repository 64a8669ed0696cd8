"""A sandbox's start, its commands, and the snapshot of a small and of large workspaces.

CLAWBOARD_SANDBOX chooses the back end.
"""

import asyncio
import statistics
import time
from collections import defaultdict

from runs.harness.sandbox.backend_selection import require_backend
from runs.harness.sandbox.guest.protocol import InternalOperation
from runs.harness.sandbox.session import open_sandbox

WORKSPACES = {
    "1 file": "echo a >a",
    "10,000 files": "seq 10000 | split -l 1 -a 4",
    "100 MB": "head -c 100M /dev/zero >a",
}


async def main() -> None:
    backend, seconds = await require_backend(["bash"]), defaultdict(list)
    for name, command in [*WORKSPACES.items()] * 5:
        began = time.monotonic()
        async with open_sandbox(backend) as sandbox:
            seconds["start"].append(time.monotonic() - began)
            began = time.monotonic()
            await sandbox.send_request("Bash", {"command": "true", "timeout_seconds": 60})
            seconds["a command"].append(time.monotonic() - began)
            await sandbox.send_request("Bash", {"command": command, "timeout_seconds": 60})
            began = time.monotonic()
            export = await sandbox.run_internal_operation(
                InternalOperation.EXPORT_WORKSPACE, {"max_bytes": sandbox.quota.disk_bytes}
            )
        async with open_sandbox(backend) as fresh:
            await fresh.run_internal_operation(
                InternalOperation.WRITE_ENTRIES, {"entries": export.body["entries"]}, export.files
            )
        seconds[f"copy to a fresh sandbox, {name}"].append(time.monotonic() - began)
    for name, each in seconds.items():
        print(f"{backend.name}, {name}: {statistics.median(each) * 1000:.0f} ms")


asyncio.run(main())
