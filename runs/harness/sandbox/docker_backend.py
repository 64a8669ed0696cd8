"""The Docker backend: one container per sandbox, which removes itself when its input is closed."""

import asyncio
import contextlib
import os
import socket
import struct
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

import docker
import psutil
from docker.errors import DockerException, ImageNotFound
from docker.types import HostConfig, LogConfig

from runs.harness.sandbox.backend import (
    SANDBOX_UID,
    STREAM_BUFFER_BYTES,
    SandboxPipes,
    SandboxQuota,
    build_guest_command,
)

# The value of this label is the `get_process_identity` of the worker that created the container.
CONTAINER_LABEL = "clawboard.sandbox"
API_TIMEOUT_SECONDS = 60
# Docker prefixes each frame of an attached container's output with the stream id and the payload length.
FRAME_HEADER = struct.Struct("!BxxxI")
STDOUT_STREAM_ID = 1


@contextlib.contextmanager
def _convert_docker_errors() -> Iterator[None]:
    """Re-raise the Docker SDK's exceptions as OSError."""
    try:
        yield
    except DockerException as error:
        raise OSError(str(error)) from error


class DockerBackend:
    """Runs the guest in a container of `image`, with no network and a read-only root file system."""

    name = "docker"
    install_hint = "Add the missing software to the sandbox image"

    def __init__(self, image: str) -> None:
        """Connect to the engine that the environment selects. Raise OSError if it does not respond."""
        self.image = image
        with _convert_docker_errors():
            self.api = docker.from_env(timeout=API_TIMEOUT_SECONDS).api
        if not self.api.base_url.startswith(("http+docker://localhost", "http://")):
            raise OSError("the engine must listen on a Unix socket or on plain TCP")

    @contextlib.asynccontextmanager
    async def start_sandbox(self, quota: SandboxQuota) -> AsyncIterator[SandboxPipes]:
        start_task = asyncio.ensure_future(asyncio.to_thread(self._start_container, quota))
        try:
            # The thread cannot be cancelled. The shield preserves its result, so the container is removed.
            _, connection = await asyncio.shield(start_task)
            frame_reader, writer = await asyncio.open_connection(sock=connection, limit=STREAM_BUFFER_BYTES)
            stdout_reader = asyncio.StreamReader()
            demultiplex_task = asyncio.create_task(_demultiplex_output(frame_reader, stdout_reader))
            try:
                yield SandboxPipes(reader=stdout_reader, writer=writer, read_stderr=lambda: demultiplex_task)
            finally:
                demultiplex_task.cancel()
                writer.transport.abort()
        finally:
            container_id, _ = await start_task
            await asyncio.to_thread(self._remove_container, container_id)

    def remove_orphaned_containers(self) -> int:
        """Remove the containers that exited processes of this host created, and return their count."""
        removed_count = 0
        for container in self.api.containers(all=True, filters={"label": CONTAINER_LABEL}):
            owner_identity = container["Labels"][CONTAINER_LABEL]
            hostname, pid, _ = owner_identity.split("/")
            if hostname == socket.gethostname() and owner_identity != get_process_identity(int(pid)):
                self._remove_container(container["Id"])
                removed_count += 1
        return removed_count

    def build_image(self, base_image: str | None, network: str | None) -> Iterator[str]:
        """Build the sandbox image and yield the build log. Raise OSError if the build fails."""
        with _convert_docker_errors(), Path(__file__).with_name("Dockerfile").open("rb") as dockerfile:
            for event in self.api.build(
                fileobj=dockerfile,
                tag=self.image,
                buildargs={"BASE": base_image} if base_image else None,
                network_mode=network,
                forcerm=True,
                rm=True,
                decode=True,
            ):
                if "error" in event:
                    raise OSError(event["error"])
                yield event.get("stream", "")

    def _start_container(self, quota: SandboxQuota) -> tuple[str, socket.socket]:
        """Create and start a container. Return its id and a socket attached to its standard streams."""
        with _convert_docker_errors():
            container_id = self._create_container(quota)
            try:
                attach_options = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                attached_socket: Any = self.api.attach_socket(container_id, attach_options)
                with contextlib.closing(attached_socket._response):
                    self.api.start(container_id)
                    return container_id, socket.socket(fileno=os.dup(attached_socket.fileno()))
            except BaseException:
                self._remove_container(container_id)
                raise

    def _create_container(self, quota: SandboxQuota) -> str:
        try:
            # With stdin_open and without detach, the SDK sets StdinOnce: disconnecting closes the input.
            container = self.api.create_container(
                self.image,
                entrypoint=build_guest_command(quota, limit_processes=False),
                user=f"{SANDBOX_UID}:{SANDBOX_UID}",
                hostname="sandbox",
                stdin_open=True,
                labels={CONTAINER_LABEL: get_process_identity(os.getpid())},
                host_config=self._build_host_config(quota),
                use_config_proxy=False,
            )
        except ImageNotFound:
            raise OSError(f"the image {self.image} does not exist; run `clawboard sandbox build`") from None
        return str(container["Id"])

    def _build_host_config(self, quota: SandboxQuota) -> HostConfig:
        # Files in a tmpfs count toward the container's memory limit.
        memory_limit_bytes = quota.memory_bytes + sum(quota.directory_sizes.values())
        return self.api.create_host_config(
            auto_remove=True,
            network_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            init=False,
            mem_limit=memory_limit_bytes,
            memswap_limit=memory_limit_bytes,
            pids_limit=quota.max_processes,
            tmpfs={
                path: f"size={size_bytes},uid={SANDBOX_UID},gid={SANDBOX_UID},exec"
                for path, size_bytes in quota.directory_sizes.items()
            },
            log_config=LogConfig(type="none"),
        )

    def _remove_container(self, container_id: str) -> None:
        with contextlib.suppress(OSError):  # The engine may already be removing it.
            self.api.remove_container(container_id, force=True, v=True)


def get_process_identity(pid: int) -> str:
    """Return `HOSTNAME/PID/START_TIME` for a running process, or an empty string if it has exited.

    The start time, in seconds since boot, distinguishes the process from a later one with the same pid.
    """
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return ""
        # The kernel counts hundredths of a second, so rounding to fewer digits would not be stable.
        start_time = round(process.create_time() - psutil.boot_time(), 2)
    except psutil.NoSuchProcess:
        return ""
    return f"{socket.gethostname()}/{pid}/{start_time}"


async def _demultiplex_output(
    frame_reader: asyncio.StreamReader, stdout_reader: asyncio.StreamReader
) -> bytes:
    """Feed the standard output frames to `stdout_reader` until EOF, then return the standard error."""
    stderr = b""
    with contextlib.suppress(asyncio.IncompleteReadError, OSError):
        while True:
            stream_id, payload_size = FRAME_HEADER.unpack(await frame_reader.readexactly(FRAME_HEADER.size))
            payload = await frame_reader.readexactly(payload_size)
            if stream_id == STDOUT_STREAM_ID:
                stdout_reader.feed_data(payload)
            else:
                stderr += payload
    stdout_reader.feed_eof()
    return stderr
