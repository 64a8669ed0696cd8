"""The guest package and its protocol."""

import ast
import sys
from pathlib import Path

import pytest

from grading.evidence import schema
from grading.evidence.errors import InfrastructureError
from runs.harness.sandbox import backend, guest
from runs.harness.sandbox.guest import workspace
from tasks_app.spec import RenderSpec, SnapshotPlan
from tests.runs.harness.sandbox.trials import build_bash_call, require_sandbox_programs, run_trial

GUEST_MODULE_PATHS = sorted(Path(guest.__file__).parent.glob("*.py"))


def find_imported_packages(module_path):
    """Return the top-level package of each import in a module, or the leading dots of a relative import."""
    packages = set()
    for node in ast.walk(ast.parse(module_path.read_text())):
        if isinstance(node, ast.Import):
            packages.update(alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            packages.add("." * node.level or node.module.partition(".")[0])
    return packages


@pytest.fixture
def failing_chromium(bubblewrap_backend, monkeypatch):
    """Give the guest a Chromium command line that exits without opening the DevTools pipe."""
    require_sandbox_programs("chromium")
    script = backend.BOOTSTRAP_SCRIPT.replace(
        "from guest.main", "import guest.browser; guest.browser.CHROMIUM_FLAGS = '--version'\nfrom guest.main"
    )
    monkeypatch.setattr(backend, "BOOTSTRAP_SCRIPT", script)


@pytest.mark.parametrize("module_path", GUEST_MODULE_PATHS, ids=lambda path: path.name)
def test_guest_imports_only_itself_the_standard_library_and_pil(module_path):
    allowed_packages = {".", "PIL", *sys.stdlib_module_names}
    assert find_imported_packages(module_path) - allowed_packages == set()


def test_missing_file_error_equals_the_text_that_checks_compare():
    assert workspace.NO_SUCH_FILE_ERROR == schema.NO_SUCH_FILE_ERROR


def test_browser_launch_failure_in_a_render_raises_infrastructure_error(failing_chromium):
    plan = SnapshotPlan(renders=[RenderSpec("page", "a.html")])
    with pytest.raises(InfrastructureError, match="Chromium did not start"):
        run_trial(build_bash_call("true"), files={"a.html": "<p>"}, plan=plan)


def test_browser_launch_failure_in_a_tool_call_returns_only_the_error_text(failing_chromium):
    result = run_trial(("BrowserScreenshot", {"url": "a.html"}), files={"a.html": "<p>"})
    (body,) = result.response_bodies
    assert list(body) == ["error"]
    assert body["error"].startswith("Unstarted: ")
