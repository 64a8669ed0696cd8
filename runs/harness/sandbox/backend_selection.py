"""Detection of the host's sandbox backend and of the software installed in it."""

import asyncio
import os
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from grading.evidence.errors import InfrastructureError
from runs.harness.sandbox.backend import SandboxBackend
from runs.harness.sandbox.bubblewrap import BubblewrapBackend
from runs.harness.sandbox.guest.protocol import InternalOperation
from runs.harness.sandbox.session import open_sandbox

if TYPE_CHECKING:
    from runs.harness.sandbox.docker_backend import DockerBackend

BACKEND_NAMES_BY_PREFERENCE = ("docker", "bubblewrap")
DEFAULT_IMAGE = "clawboard-sandbox"
PROBE_CACHE_KEY_VARIABLES = ("CLAWBOARD_SANDBOX", "CLAWBOARD_SANDBOX_IMAGE", "DOCKER_HOST", "PATH")
PROBE_CACHE_SECONDS = 300
NO_BACKEND_HINT = "Install bubblewrap 0.8 or later, or start Docker and run `clawboard sandbox build`."
# The software that the built-in tools and tasks use, and the Debian package that provides it.
DEBIAN_PACKAGE_BY_REQUIREMENT = {
    "ffmpeg": "ffmpeg",
    "ffprobe": "ffmpeg",
    "pdftoppm": "poppler-utils",
    "chromium": "chromium",
    "python:PIL": "python3-pil",
    "python:matplotlib": "python3-matplotlib",
}
_probe_lock = threading.Lock()


@dataclass(frozen=True)
class SandboxCapabilities:
    """The result of probing the host for a sandbox backend.

    `installed_software` contains program names, and Python modules as `python:NAME`. `error_message` explains
    why `backend` is None or, if it is set, why a preferred backend was skipped.
    """

    backend: SandboxBackend | None
    installed_software: frozenset[str] = frozenset()
    error_message: str = ""

    def describe_unmet_requirements(self, requirements: Iterable[str]) -> str:
        """Explain why no sandbox provides `requirements` and how to fix it, or return an empty string."""
        if self.backend is None:
            return self.error_message
        missing_names = [name for name in dict.fromkeys(requirements) if name not in self.installed_software]
        if not missing_names:
            return ""
        hint = self.backend.install_hint
        if packages := _get_debian_packages(missing_names):
            hint += f" (Debian: {' '.join(packages)})"
        return f"The {self.backend.name} sandbox is missing {', '.join(missing_names)}. {hint}."


def probe_sandbox() -> SandboxCapabilities:
    """Start a sandbox to determine the host's capabilities.

    The result is cached for up to PROBE_CACHE_SECONDS, or until one of PROBE_CACHE_KEY_VARIABLES changes.
    """
    with _probe_lock:
        time_bucket = int(time.monotonic() // PROBE_CACHE_SECONDS)
        variable_values = [os.environ.get(name) for name in PROBE_CACHE_KEY_VARIABLES]
        return _probe_backends(cache_key=(time_bucket, *variable_values))


async def require_backend(requirements: Iterable[str]) -> SandboxBackend:
    """Return a backend that provides `requirements`, or raise a permanent InfrastructureError."""
    capabilities = await asyncio.to_thread(probe_sandbox)
    if error_message := capabilities.describe_unmet_requirements(requirements):
        _probe_backends.cache_clear()  # The operator may install the software and resume the run.
        raise InfrastructureError("sandbox", error_message, is_permanent=True)
    assert capabilities.backend
    return capabilities.backend


def remove_orphaned_containers() -> int:
    """Remove the containers whose worker died before starting them, and return their count.

    Every other sandbox exits together with its worker.
    """
    if "docker" not in _get_candidate_backend_names():
        return 0
    try:
        return connect_docker_backend().remove_orphaned_containers()
    except OSError:
        return 0


def connect_docker_backend() -> "DockerBackend":
    """Connect to the Docker engine. Raise OSError if none responds."""
    if not _is_docker_configured():
        raise OSError("no engine is running")
    # The Docker SDK is slow to import, so only a host that may have an engine loads it.
    from runs.harness.sandbox.docker_backend import DockerBackend

    return DockerBackend(image=os.environ.get("CLAWBOARD_SANDBOX_IMAGE") or DEFAULT_IMAGE)


def _is_docker_configured() -> bool:
    """Return whether DOCKER_HOST, the default socket or a context (as Docker Desktop creates) exists."""
    contexts_directory = Path(os.environ.get("DOCKER_CONFIG") or "~/.docker", "contexts").expanduser()
    return (
        bool(os.environ.get("DOCKER_HOST"))
        or Path("/var/run/docker.sock").exists()
        or contexts_directory.exists()
    )


def _get_debian_packages(requirements: list[str]) -> list[str]:
    """Return the known packages that provide `requirements`, without duplicates."""
    packages = (DEBIAN_PACKAGE_BY_REQUIREMENT.get(name) for name in requirements)
    return [package for package in dict.fromkeys(packages) if package]


def _get_candidate_backend_names() -> list[str]:
    """Return the backends that CLAWBOARD_SANDBOX allows, in order of preference."""
    configured_name = os.environ.get("CLAWBOARD_SANDBOX", "").strip().lower()
    return [name for name in BACKEND_NAMES_BY_PREFERENCE if configured_name in ("", name)]


def _create_backend(name: str) -> SandboxBackend:
    return connect_docker_backend() if name == "docker" else BubblewrapBackend()


@lru_cache(maxsize=1)
def _probe_backends(cache_key: tuple[object, ...]) -> SandboxCapabilities:
    """Return the capabilities of the first backend that starts. Only `lru_cache` uses `cache_key`."""
    backend_names = _get_candidate_backend_names()
    if not backend_names:
        error_message = "CLAWBOARD_SANDBOX must be docker or bubblewrap, or unset."
        return SandboxCapabilities(backend=None, error_message=error_message)
    failures: list[str] = []
    # The probe needs its own thread, because the caller's may already be running an event loop.
    with ThreadPoolExecutor(max_workers=1) as executor:
        for name in backend_names:
            try:
                backend = _create_backend(name)
                software = executor.submit(asyncio.run, _list_installed_software(backend)).result()
                return SandboxCapabilities(backend, software, error_message="; ".join(failures))
            except (OSError, InfrastructureError) as error:
                failures.append(f"{name}: {error.__cause__ or error}")
    error_message = f"No sandbox backend is available ({'; '.join(failures)}). {NO_BACKEND_HINT}"
    return SandboxCapabilities(backend=None, error_message=error_message)


async def _list_installed_software(backend: SandboxBackend) -> frozenset[str]:
    async with open_sandbox(backend) as sandbox:
        result = await sandbox.run_internal_operation(InternalOperation.LIST_INSTALLED_SOFTWARE, {})
    return frozenset(result.body["software"])
