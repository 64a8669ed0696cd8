"""Error reporting and versioning, on edited copies of the sample suite."""

import shutil

import pytest

from tasks_app import blobs
from tasks_app.loaders.native.loader import load_suite, load_suite_file
from tasks_app.loaders.yaml_parsing import TaskFileError
from tasks_app.registration import register_suite
from tests.support.environment import SAMPLE_SUITE_DIRECTORY
from tests.tasks_app.scaffold_helpers import replace_first_occurrence


@pytest.fixture
def copy_edited_suite(tmp_path):
    """A function that copies the sample suite with one replacement, and returns its directory and line number."""

    def copy_suite_and_replace_text(old_text, new_text):
        suite_directory = shutil.copytree(SAMPLE_SUITE_DIRECTORY, tmp_path / "suite", dirs_exist_ok=True)
        line_number = replace_first_occurrence(
            suite_directory / "contact-on-call" / "task.yaml", old_text, new_text
        )
        return suite_directory, line_number

    return copy_suite_and_replace_text


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        ("weight: 4", "wieght: 4", "unknown field `wieght`"),
        ("weight: 4", "weight: -1", "> 0"),
        ("type: answer", "type: vibes", "vibes"),
        ("category: easy", "category: video", "must be one of easy"),
        ("today:", "group: general\ntoday:", "duplicate key `group`"),
        ("  contacts:", "  contracts:", "unknown service"),
        ("tool: [contacts_search", "tool: [gmail_send_message", "does not offer"),
    ],
)
def test_error_reports_file_line_and_message(copy_edited_suite, old_text, new_text, expected_message):
    suite_directory, line_number = copy_edited_suite(old_text, new_text)
    expected_pattern = rf"contact-on-call/task.yaml, line {line_number}: .*{expected_message}"
    with pytest.raises(TaskFileError, match=expected_pattern):
        load_suite(suite_directory, blobs)


def test_rubric_and_task_definition_are_versioned_independently(suite, copy_edited_suite):
    def get_edited_task(suite_version):
        return suite_version.members.get(task__key="contact-on-call")

    def register_edited_suite(old_text, new_text):
        suite_directory, _ = copy_edited_suite(old_text, new_text)
        return register_suite(load_suite(suite_directory, blobs))

    assert register_suite(load_suite(SAMPLE_SUITE_DIRECTORY, blobs)) == suite
    original = get_edited_task(suite)
    with_new_weight = get_edited_task(register_edited_suite("weight: 4", "weight: 5"))
    with_new_prompt = get_edited_task(register_edited_suite("I need", "I want"))
    assert with_new_weight.task_version_id == original.task_version_id
    assert with_new_weight.rubric_version_id != original.rubric_version_id
    assert with_new_prompt.task_version_id != original.task_version_id
    assert with_new_prompt.rubric_version_id == original.rubric_version_id


@pytest.mark.parametrize(
    ("setting", "expected_message"),
    [
        ("k: 0", "`k` is 0: expected 1 to 1,000"),
        ("k: 40000", "`k` is 40000"),
        ("threshold: 75", "`threshold` is 75: expected a number from 0 to 1"),
        ("threshold: 0", "a violation would pass"),
        ("threshold: .nan", "threshold"),
        ("completion_weight: 8", "`completion_weight` is 8"),
        ("robustness_weight: -0.2", "`robustness_weight` is -0.2"),
        ("completion_weight: 0.9", "add up to 1.1"),
        ("completion_weight: 0.5", "add up to 0.7"),
    ],
)
def test_invalid_scoring_setting_is_rejected_with_its_line(tmp_path, setting, expected_message):
    (tmp_path / "suite.yaml").write_text(f"slug: mine\ntitle: Mine\nscoring:\n  {setting}\n")
    with pytest.raises(TaskFileError, match=rf"suite.yaml, line 4: .*{expected_message}"):
        load_suite_file(tmp_path)
