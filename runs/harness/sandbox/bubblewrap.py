"""The bubblewrap backend: Linux namespaces that expose the host's programs and none of its data."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from subprocess import PIPE
from typing import Any

from runs.harness.sandbox.backend import (
    SANDBOX_UID,
    STREAM_BUFFER_BYTES,
    SandboxPipes,
    SandboxQuota,
    build_guest_command,
)

NOBODY_UID = 65534
SHUTDOWN_TIMEOUT_SECONDS = 5
# /usr/local and /usr/src are excluded, because they often contain applications and their secrets.
SHARED_HOST_PATHS = (
    *(f"/usr/{name}" for name in ("bin", "sbin", "lib", "lib64", "libexec", "include", "share")),
    *(f"/etc/{name}" for name in ("alternatives", "fonts", "ld.so.cache", "matplotlibrc", "chromium.d")),
    "/var/cache/fontconfig",
)
SYNTHETIC_FILES = {
    "/etc/passwd": f"agent:x:{SANDBOX_UID}:{SANDBOX_UID}::/tmp:/bin/bash\n",
    "/etc/group": f"agent:x:{SANDBOX_UID}:\n",
    "/etc/hosts": "127.0.0.1 localhost sandbox\n",
}
ISOLATION_FLAGS = (
    "--unshare-all --unshare-user --disable-userns --die-with-parent --new-session --as-pid-1 --clearenv "
    f"--cap-drop ALL --uid {SANDBOX_UID} --gid {SANDBOX_UID} --hostname sandbox --setenv PATH /usr/bin:/bin "
    "--proc /proc --dev /dev"
)


class BubblewrapBackend:
    """Runs the guest under `bwrap`, with the host's system directories mounted read-only."""

    name = "bubblewrap"
    install_hint = "Use Docker (`clawboard sandbox build`), or install the system packages on the host"

    @contextlib.asynccontextmanager
    async def start_sandbox(self, quota: SandboxQuota) -> AsyncIterator[SandboxPipes]:
        process = await _spawn_bubblewrap(quota)
        assert process.stdin
        assert process.stdout
        assert process.stderr
        try:
            yield SandboxPipes(reader=process.stdout, writer=process.stdin, read_stderr=process.stderr.read)
        finally:
            # The guest exits at EOF, and the kernel then kills every other process in its PID namespace.
            process.stdin.close()
            try:
                await asyncio.wait_for(process.communicate(), SHUTDOWN_TIMEOUT_SECONDS)
            except TimeoutError:
                process.kill()
                await process.communicate()


async def _spawn_bubblewrap(quota: SandboxQuota) -> asyncio.subprocess.Process:
    bwrap_path = shutil.which("bwrap")
    if bwrap_path is None:
        raise OSError("bwrap is not installed")
    user_options: dict[str, Any] = {}
    if os.getuid() == 0:  # The kernel does not apply the process limit to root.
        user_options = {"user": NOBODY_UID, "group": NOBODY_UID, "extra_groups": []}
    with contextlib.ExitStack() as stack:
        fd_by_path = {
            path: stack.enter_context(_open_text_pipe(text)) for path, text in SYNTHETIC_FILES.items()
        }
        return await asyncio.create_subprocess_exec(
            bwrap_path,
            *ISOLATION_FLAGS.split(),
            *_build_mount_options(quota, fd_by_path),
            *build_guest_command(quota, limit_processes=True),
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env={},
            cwd="/",
            pass_fds=list(fd_by_path.values()),
            start_new_session=True,
            limit=STREAM_BUFFER_BYTES,
            **user_options,
        )


@contextlib.contextmanager
def _open_text_pipe(text: str) -> Iterator[int]:
    """Yield the read descriptor of a pipe that contains `text`, which must fit in the pipe's buffer."""
    read_fd, write_fd = os.pipe()
    os.write(write_fd, text.encode())
    os.close(write_fd)
    try:
        yield read_fd
    finally:
        os.close(read_fd)


def _build_mount_options(quota: SandboxQuota, fd_by_path: dict[str, int]) -> list[str]:
    """Return the `bwrap` options that build the file system. `fd_by_path` supplies SYNTHETIC_FILES."""
    options = []
    for path in SHARED_HOST_PATHS:
        options += ["--ro-bind-try", path, path]
    for path in ("/bin", "/sbin", "/lib", "/lib64"):
        if Path(path).is_symlink():
            options += ["--symlink", str(Path(path).readlink()), path]
        else:
            options += ["--ro-bind-try", path, path]
    for path in _get_hidden_directories():
        options += ["--tmpfs", path, "--remount-ro", path]
    for path, content_fd in fd_by_path.items():
        options += ["--ro-bind-data", str(content_fd), path]
    for path, size_bytes in quota.directory_sizes.items():
        options += ["--size", str(size_bytes), "--tmpfs", path]
    return [*options, "--remount-ro", "/dev", "--remount-ro", "/"]


def _get_hidden_directories() -> list[str]:
    """Return the directories with Clawboard's data or built-in tasks that are inside SHARED_HOST_PATHS."""
    installation_directory = Path(__file__).parents[3]  # Depends on this module's depth in the package.
    private_directories = [
        Path(os.environ.get("CLAWBOARD_HOME") or "/"),
        installation_directory / "claw_site",
        installation_directory / "fixtures",
    ]
    hidden_directories = []
    for directory in private_directories:
        real_path = directory.expanduser().resolve()
        is_shared = any(real_path.is_relative_to(shared_path) for shared_path in SHARED_HOST_PATHS)
        if real_path.is_dir() and is_shared:
            hidden_directories.append(str(real_path))
    return hidden_directories
