"""The examples of docs/tasks.md run unmodified."""

import asyncio
import re
from typing import get_args

from django.conf import settings

from grading.checks.catalogue import AnyCheck
from runs.launching.suite_registration import register_suite_from_path
from runs.results.run_summary import compute_run_summary
from tasks_app.loaders.native.scaffold import build_task_schema
from tests.grading.evidence_builder import EvidenceBuilder
from tests.runs.harness.sandbox.trials import require_sandbox_programs
from tests.support.environment import PROJECT_ROOT
from tests.support.factories import run_evaluation
from tests.tasks_app.scaffold_helpers import create_scaffolded_task, run_suite_check

MANUAL = (PROJECT_ROOT / "docs" / "tasks.md").read_text()


def extract_code_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def test_worked_example_equals_scaffold_and_its_run_appears_on_board(transactional_db, tmp_path, client):
    assert extract_code_blocks("yaml")[0] == (settings.FIXTURES_DIRECTORY / "new-task.yaml").read_text()
    create_scaffolded_task(tmp_path / "mine")
    register_suite_from_path(tmp_path / "mine")
    assert compute_run_summary(run_evaluation("script-careful", "mine")).total_metrics.pass_hat_k == 1
    assert "script-careful" in client.get("/boards/mine/").text


def test_sandbox_example_passes_suite_check(tmp_path):
    require_sandbox_programs()
    task_path = create_scaffolded_task(tmp_path, "sort-names")
    task_path.write_text(extract_code_blocks("yaml")[1])
    (task_path.parent / "workspace").mkdir()
    (task_path.parent / "workspace" / "sort.sh").write_text("sort\n")
    assert [report.problems for report in run_suite_check(task_path)] == [[]]


def test_custom_check_example_scores_passing_and_failing_replies():
    namespace = {"__name__": __name__}
    exec(extract_code_blocks("python")[0], namespace)
    context = EvidenceBuilder().add_assistant_message("One\nTwo").build_grading_context()
    checks = [namespace["Lines"](most=max_line_count) for max_line_count in (1, 2)]
    assert [asyncio.run(check.evaluate_evidence(context)).score for check in checks] == [0, 1]


def test_manual_lists_every_check_type_and_key():
    definitions = build_task_schema()["$defs"]
    check_classes = get_args(AnyCheck)
    struct_names = ["TaskFile", "Condition", "VerifierSpec", *(check.__name__ for check in check_classes)]
    expected_names = {check.__struct_config__.tag for check in check_classes}
    for struct_name in struct_names:
        expected_names.update(definitions[struct_name]["properties"])
    assert not {name for name in expected_names if not re.search(rf"`{name}[`:]", MANUAL)}
