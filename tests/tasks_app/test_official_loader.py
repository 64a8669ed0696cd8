"""Loading of tasks from a checkout of the official benchmark."""

import tarfile
from collections import Counter

import pytest

from grading.official.program import load_grader_sources
from tasks_app import blobs
from tasks_app.loaders.official.loader import find_checkout_root, load_checkout, load_official_task
from tasks_app.loaders.yaml_parsing import TaskFileError
from tests.support.environment import require_test_data
from tests.support.official_checkout import INBOX_MESSAGES, OFFICIAL_TASK_ID, write_official_task


def load_task_directory(task_directory):
    return load_official_task(task_directory / "task.yaml", blobs)


def test_checkout_without_graders_loads_metadata_of_all_tasks(tmp_path):
    with tarfile.open(require_test_data("official-task-data.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    tasks = load_checkout(tmp_path, blobs).tasks
    assert Counter(task.group for task in tasks) == {"general": 161, "multimodal": 101, "multi_turn": 38}
    expected_category_counts = {
        "easy": 71,
        "medium": 47,
        "hard": 43,
        "video": 53,
        "doc_image": 22,
        "code": 26,
        "": 38,
    }
    assert Counter(task.category for task in tasks) == expected_category_counts
    assert len({task.cluster for task in tasks if task.group != "multimodal"}) == 144
    assert sum(task.spec.live_web for task in tasks) == 63
    assert sum(task.spec.user is not None for task in tasks) == 38
    assert all("suite add" in task.unrunnable_reason and task.rubric.program == {} for task in tasks)
    workspace_paths = [path for task in tasks if task.group == "general" for path in task.spec.workspace]
    assert workspace_paths
    assert not [path for path in workspace_paths if path.endswith(".json") or "/ocr/" in path]


def test_service_fixtures_are_excluded_from_workspace(tmp_path):
    task_directory = write_official_task(
        tmp_path, sandbox_files=["fixtures/gmail/inbox.json", "fixtures/notes.md"]
    )
    assert "lacks fixtures/notes.md" in load_task_directory(task_directory).unrunnable_reason
    (task_directory / "fixtures" / "notes.md").write_text("For the agent.")
    task = load_task_directory(task_directory)
    assert (task.unrunnable_reason, list(task.spec.workspace)) == ("", ["fixtures/notes.md"])
    assert task.spec.services[0].fixtures == INBOX_MESSAGES
    assert "Bash" in task.spec.sandbox_tools
    assert load_task_directory(write_official_task(tmp_path)).spec.sandbox_tools == []


def test_git_lfs_pointer_is_reported_as_missing_file(tmp_path):
    task_directory = write_official_task(tmp_path, sandbox_files=["clip.mp4"])
    (task_directory / "clip.mp4").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    assert "clip.mp4" in load_task_directory(task_directory).unrunnable_reason


def test_task_that_downloads_papers_is_unrunnable_until_all_are_provided(tmp_path):
    fields = {
        "category": "doc_extraction",
        "prompt": {"text": "Chart https://example.org/one and https://example.org/two"},
        "env_snapshot_files": ["/workspace/chart.png"],
    }
    task_directory = write_official_task(tmp_path, **fields, services=[], tools=[], sandbox_files=[])
    (task_directory / "papers").mkdir()
    for name in ("one.pdf", "two.PDF"):
        assert "the sandbox has no network" in load_task_directory(task_directory).unrunnable_reason
        (task_directory / "papers" / name).write_text(name)
    task = load_task_directory(task_directory)
    assert (task.unrunnable_reason, list(task.spec.workspace)) == ("", ["papers/one.pdf", "papers/two.PDF"])
    assert "/workspace/papers" in task.spec.instructions
    assert task.spec.needs == ["python:matplotlib"]


def test_peer_grader_source_is_stored_with_rubric(tmp_path):
    write_official_task(tmp_path)
    task_directory = write_official_task(tmp_path, task_id="T002_twin")
    (task_directory / "grader.py").write_text(f"class Twin(load_peer_grader('{OFFICIAL_TASK_ID}')): pass")
    rubric = load_task_directory(task_directory).rubric
    assert list(load_grader_sources(rubric, blobs)) == ["T002_twin", OFFICIAL_TASK_ID]
    assert rubric.is_judge_required


def test_unknown_service_makes_task_unrunnable(tmp_path):
    services = [{"name": "gmail", "command": "python mock_services/fax/server.py", "port": 9100}]
    task = load_task_directory(write_official_task(tmp_path, services=services))
    assert "no service `fax`" in task.unrunnable_reason


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"sandbox_files": ["../../../outside.txt"]}, "resolves outside the checkout"),
        ({"sandbox_files": ["../T002_other/notes.md"]}, r"must be a relative path without `\.\.`"),
        ({"services": []}, "no service has the port of the tool `read_mail`"),
        ({"prompt": None}, "prompt"),
    ],
)
def test_invalid_task_raises_descriptive_error(tmp_path, fields, expected_message):
    with pytest.raises(TaskFileError, match=expected_message):
        load_task_directory(write_official_task(tmp_path / "checkout", **fields))


def test_unreadable_pdf_is_reported_by_file_name(tmp_path):
    services = [{"name": "gmail", "command": "python mock_services/documents/server.py", "port": 9100}]
    task_directory = write_official_task(tmp_path, services=services, sandbox_files=["report.pdf"])
    (task_directory / "report.pdf").write_text("<html>Sign in to download.</html>")
    with pytest.raises(TaskFileError, match=r"report\.pdf.*not a readable PDF"):
        load_task_directory(task_directory)


def test_symlink_to_file_outside_checkout_is_rejected(tmp_path):
    task_directory = write_official_task(tmp_path / "checkout", sandbox_files=["notes.md"])
    (tmp_path / "private.md").write_text("Not the agent's.")
    (task_directory / "notes.md").symlink_to(tmp_path / "private.md")
    with pytest.raises(TaskFileError, match="resolves outside the checkout"):
        load_task_directory(task_directory)


def test_checkout_root_is_found_from_root_or_tasks_directory(tmp_path):
    task_directory = write_official_task(tmp_path)
    assert find_checkout_root(tmp_path) == find_checkout_root(tmp_path / "tasks") == tmp_path.resolve()
    assert find_checkout_root(task_directory) is None
