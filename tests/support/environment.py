"""Paths, test data and system programs that tests require."""

import os
import shutil
from pathlib import Path

import pytest

PROJECT_ROOT = Path(__file__).parents[2]
SAMPLE_SUITE_DIRECTORY = PROJECT_ROOT / "tests" / "suite"
TEST_DATA_DIRECTORY = Path(os.environ.get("CLAWBOARD_TEST_DATA") or PROJECT_ROOT.parent / "shared" / "data")


def require_test_data(name):
    """Return the path of `name` in the public test data, which is outside the project, or skip the test."""
    if not (TEST_DATA_DIRECTORY / name).exists():
        pytest.skip(f"the public test data is absent; set CLAWBOARD_TEST_DATA to a directory with {name}")
    return TEST_DATA_DIRECTORY / name


def skip_or_fail(reason):
    """Skip the test, or fail it in CI, where every prerequisite must be installed."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def require_program(program, install_hint):
    return shutil.which(program) or skip_or_fail(f"{program} is not installed: {install_hint}")
