"""Fixtures that select a sandbox backend."""

import os

import pytest

from runs.harness.sandbox import backend_selection
from tests.support.environment import skip_or_fail

# The default test image has no media programs. CLAWBOARD_TEST_IMAGE names an image that has them.
MEDIA_BACKEND_NAMES = ["bubblewrap", "docker"] if "CLAWBOARD_TEST_IMAGE" in os.environ else ["bubblewrap"]


def select_backend(monkeypatch, backend_name):
    """Configure the harness to use `backend_name`, and return the backend."""
    if backend_name == "docker" and not os.environ.get("DOCKER_HOST"):
        skip_or_fail("DOCKER_HOST is not set: export DOCKER_HOST=$(scripts/docker-for-tests start DIRECTORY)")
    monkeypatch.setenv("CLAWBOARD_SANDBOX", backend_name)
    monkeypatch.setenv(
        "CLAWBOARD_SANDBOX_IMAGE", os.environ.get("CLAWBOARD_TEST_IMAGE", "clawboard-sandbox:test")
    )
    capabilities = backend_selection.probe_sandbox()
    if capabilities.backend is None:
        skip_or_fail(capabilities.error_message)
    return capabilities.backend


@pytest.fixture(params=["bubblewrap", "docker"], scope="module")
def backend(request):
    """Run the test once with each backend."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield select_backend(monkeypatch, request.param)


@pytest.fixture(params=MEDIA_BACKEND_NAMES)
def media_backend(request, monkeypatch):
    """Run the test once with each backend that has the media programs."""
    return select_backend(monkeypatch, request.param)


@pytest.fixture
def docker_backend(monkeypatch):
    return select_backend(monkeypatch, "docker")


@pytest.fixture
def bubblewrap_backend(monkeypatch):
    return select_backend(monkeypatch, "bubblewrap")
