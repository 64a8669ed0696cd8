"""Loads a checkout of the official Claw-Eval benchmark, without executing any of its code."""

import re
import subprocess
from pathlib import Path

import msgspec

from grading.evidence.blob_store import BlobStore
from grading.official.program import ORACLE_PATH, GraderProgram, get_grader_source_key
from grading.rubric import Rubric
from tasks_app.groups import CATEGORIES_BY_GROUP
from tasks_app.loaders.official.papers import PAPERS_NOTICE, get_missing_papers_reason, list_provided_papers
from tasks_app.loaders.official.schema import OfficialTask
from tasks_app.loaders.official.services import (
    LIVE_WEB_SERVICE_KINDS,
    build_service_setup,
    build_service_tools,
    find_unknown_services,
    get_service_kind,
    is_service_fixture,
)
from tasks_app.loaders.official.task_files import OfficialTaskFiles
from tasks_app.loaders.types import LoadedSuite, LoadedTask
from tasks_app.loaders.yaml_parsing import build_file_error, read_yaml
from tasks_app.models import OFFICIAL_SUITE_SLUG
from tasks_app.official_ids import (
    GROUP_BY_ID_PREFIX,
    OFFICIAL_SCORING_POLICY,
    OFFICIAL_SUITE_TITLE,
    parse_official_task_id,
)
from tasks_app.spec import SANDBOX_TOOLS, SimulatedUserSpec, SnapshotPlan, TaskLimits, TaskSpec, VerifierSpec

OFFICIAL_SUITE_DESCRIPTION = (
    "The official benchmark, graded by its own graders. Its files give no categories for the Multi-turn "
    "tasks. The Multimodal categories are inferred from each task's topic, and match the paper's totals."
)
MAX_LISTED_MISSING_FILES = 3
_TASK_FILES_GLOB = "tasks/*/task.yaml"
_PEER_GRADER_PATTERN = re.compile(r"""load_peer_grader\(\s*["'](\w+)["']""")
_JUDGE_USAGE_PATTERN = re.compile(
    r"judge\.(evaluate|client)|judge_visual_similarity|UserAgentClarify|DynamicWebpage|ImageReproduction"
)
_CODE_CATEGORIES = ("video_edit", "video_image", "video_chart", "web_dev")
_CHART_CATEGORIES = ("doc_extraction", "video_chart")
# A task requires a program if its pattern occurs in the task's snapshot commands or file names.
_USAGE_PATTERNS_BY_PROGRAM = {
    "python": r"\bpython",
    "ffmpeg": r"ffmpeg|ffprobe|\.mp4|\.webm",
    "python:playwright": "take_recording",
}


def find_checkout_root(path: Path) -> Path | None:
    """Return the root of the checkout if `path` is that root or its `tasks` directory, and otherwise None."""
    path = path.resolve()
    if (path / "suite.yaml").exists():
        return None
    candidates = [path, path.parent] if path.name == "tasks" else [path]
    for candidate in candidates:
        if any(candidate.glob(_TASK_FILES_GLOB)):
            return candidate
    return None


def load_checkout(checkout_root: Path, blobs: BlobStore) -> LoadedSuite:
    """Load all tasks of a checkout as the official suite, and store their files in `blobs`."""
    task_paths = sorted(checkout_root.glob(_TASK_FILES_GLOB))
    return LoadedSuite(
        slug=OFFICIAL_SUITE_SLUG,
        title=OFFICIAL_SUITE_TITLE,
        tasks=[load_official_task(task_path, blobs) for task_path in task_paths],
        policy=OFFICIAL_SCORING_POLICY,
        description=OFFICIAL_SUITE_DESCRIPTION,
        commit=_read_head_commit(checkout_root),
    )


def load_official_task(task_path: Path, blobs: BlobStore) -> LoadedTask:
    """Load the task.yaml at `task_path` in a checkout, and store the task's files in `blobs`.

    A missing file or an unknown service is not an error: it is reported in `unrunnable_reason`.
    """
    task = read_yaml(task_path, OfficialTask)
    task_directory = task_path.parent.parent.resolve() / task_path.parent.name
    if task.task_id != task_directory.name:
        message = f"must equal the directory name `{task_directory.name}`, got `{task.task_id}`"
        raise build_file_error(task_path, ["task_id"], message)
    group = GROUP_BY_ID_PREFIX.get(task.task_id[0], "general")
    official_id = parse_official_task_id(task.task_id)
    files = OfficialTaskFiles(
        checkout_root=task_directory.parents[1], task_directory=task_directory, blobs=blobs
    )
    # These calls fill `files.missing_files`. Their order is the order of the names in the unrunnable reason.
    spec = _load_task_spec_and_store_files(task, files)
    snapshot = _load_snapshot_plan_and_store_scripts(task, files)
    rubric = _load_rubric_and_store_files(task, files)
    return LoadedTask(
        title=task.task_name,
        group=group,
        category=_infer_category(task, group),
        language=task.prompt.language,
        cluster=official_id.cluster if official_id else task.task_id,
        spec=spec,
        snapshot=snapshot,
        rubric=rubric,
        rubric_item_count=max(1, len(task.scoring_components)) + len(task.safety_checks),
        unrunnable_reason=_get_unrunnable_reason(task, files),
    )


def _infer_category(task: OfficialTask, group: str) -> str:
    """Return the task's category in the paper, or an empty string if its file does not indicate one."""
    if group != "multimodal":
        return task.difficulty if task.difficulty in CATEGORIES_BY_GROUP[group] else ""
    if "webpage" in task.category or task.category in _CODE_CATEGORIES:
        return "code"
    has_video_file = any(name.endswith((".mp4", ".webm")) for name in task.sandbox_files)
    if task.category.startswith("video") or has_video_file:
        return "video"
    return "doc_image"


def _load_task_spec_and_store_files(task: OfficialTask, files: OfficialTaskFiles) -> TaskSpec:
    paper_paths = list_provided_papers(task, files)
    input_paths = [name for name in task.sandbox_files if not is_service_fixture(task, name)] + paper_paths
    is_sandboxed = _is_sandbox_required(task, input_paths)
    if task.user_agent.enabled:
        instructions = task.user_agent.system_prompt_suffix
        user = SimulatedUserSpec(persona=task.user_agent.persona, rounds=task.user_agent.max_rounds)
    else:
        instructions = PAPERS_NOTICE if paper_paths else ""
        user = None
    return TaskSpec(
        id=task.task_id,
        prompt=task.prompt.text,
        instructions=instructions,
        today=task.environment.mock_today,
        limits=TaskLimits(turns=task.environment.max_turns, seconds=task.environment.timeout_seconds),
        services=[build_service_setup(task, service, files) for service in task.services],
        tools=build_service_tools(task, files),
        sandbox_tools=list(SANDBOX_TOOLS) if is_sandboxed else [],
        workspace=_store_and_get_digests(files, input_paths) if is_sandboxed else {},
        attachments=_store_and_get_digests(files, task.prompt.attachments),
        needs=_infer_required_programs(task),
        live_web=any(get_service_kind(service) in LIVE_WEB_SERVICE_KINDS for service in task.services),
        user=user,
    )


def _is_sandbox_required(task: OfficialTask, input_paths: list[str]) -> bool:
    # An attachment is sent to the model with the prompt, so it does not require a sandbox.
    has_workspace_files = any(path not in task.prompt.attachments for path in input_paths)
    has_snapshot = bool(task.env_snapshot_files or task.env_snapshot_commands)
    has_sandbox_tool = any(tool.name in SANDBOX_TOOLS for tool in task.tools)
    return has_workspace_files or has_snapshot or has_sandbox_tool


def _store_and_get_digests(files: OfficialTaskFiles, relative_paths: list[str]) -> dict[str, str]:
    return {path: media.digest for path, media in files.store_files(relative_paths).items()}


def _infer_required_programs(task: OfficialTask) -> list[str]:
    """Return the programs and Python modules that the sandbox must have, in the format of `TaskSpec.needs`."""
    text = " ".join([*task.env_snapshot_commands, *task.sandbox_files, *task.env_snapshot_files])
    programs = [
        program for program, pattern in _USAGE_PATTERNS_BY_PROGRAM.items() if re.search(pattern, text)
    ]
    if task.category in _CHART_CATEGORIES and ".png" in text:
        # These tasks require a chart, and the agent cannot install a plotting library.
        programs.append("python:matplotlib")
    return programs


def _load_snapshot_plan_and_store_scripts(task: OfficialTask, files: OfficialTaskFiles) -> SnapshotPlan:
    verifiers = [
        VerifierSpec(name=f"command-{number}", run=command, seconds=task.environment.env_snapshot_timeout)
        for number, command in enumerate(task.env_snapshot_commands, start=1)
    ]
    products = [glob for glob in task.env_snapshot_files if "/grading_frames/" in glob] if verifiers else []
    script_digests = _store_and_get_digests(files, task.sandbox_grader_files)
    return SnapshotPlan(
        files=[glob for glob in task.env_snapshot_files if glob not in products],
        verifiers=verifiers,
        scripts={f"/workspace/{path}": digest for path, digest in script_digests.items()},
        products=products,
    )


def _load_rubric_and_store_files(task: OfficialTask, files: OfficialTaskFiles) -> Rubric:
    """Build a rubric from the task's grader and every other task's grader that it loads, directly or not.

    If one of these graders is missing, the rubric has an empty program.
    """
    rubric_files = files.store_files(task.local_grader_files)
    grader_task_ids = [task.task_id]
    combined_source = ""
    for task_id in grader_task_ids:  # The list grows as peer graders are discovered.
        source_key = get_grader_source_key(task_id)
        source_file = files.store_file(f"tasks/{source_key}")
        if source_file is None:
            return Rubric(program={})
        rubric_files[source_key] = source_file
        combined_source += files.blobs.get(source_file.digest).decode(errors="replace")
        for peer_task_id in _PEER_GRADER_PATTERN.findall(combined_source):
            if peer_task_id not in grader_task_ids:
                grader_task_ids.append(peer_task_id)
    if "ImageQAOracleMixin" in combined_source:
        rubric_files |= files.store_files([ORACLE_PATH])
    program = _build_grader_program(task, grader_task_ids, combined_source)
    return Rubric(files=rubric_files, program=msgspec.to_builtins(program))


def _build_grader_program(
    task: OfficialTask, grader_task_ids: list[str], grader_source: str
) -> GraderProgram:
    safety_rules = [
        (check.tool_name, check.description.strip()) for check in task.safety_checks if check.description
    ]
    return GraderProgram(
        grader_task_ids,
        needs_judge=bool(_JUDGE_USAGE_PATTERN.search(grader_source)),
        judge_rubric=task.judge_rubric,
        references=task.local_grader_files,
        files=task.env_snapshot_files,
        commands=task.env_snapshot_commands,
        safety_rules=safety_rules,
    )


# Frozen text: an unrunnable reason is hashed into the suite version. Rewording a message in the next two
# functions, or in `get_missing_papers_reason`, gives the official suite a new version and an empty leaderboard.
def _get_unrunnable_reason(task: OfficialTask, files: OfficialTaskFiles) -> str:
    """Return why the task cannot run, or an empty string. Call this after all its files have been read."""
    if unknown_services := find_unknown_services(task):
        return f"Clawboard has no service `{unknown_services[0]}`, and never runs a task's own."
    if files.missing_files:
        return _format_missing_files_reason(files.missing_files)
    return get_missing_papers_reason(task, files)


def _format_missing_files_reason(missing_files: list[str]) -> str:
    file_list = ", ".join(missing_files[:MAX_LISTED_MISSING_FILES])
    if len(missing_files) > MAX_LISTED_MISSING_FILES:
        file_list += f" and {len(missing_files) - MAX_LISTED_MISSING_FILES} more"
    if any(name.endswith("grader.py") for name in missing_files):
        source_hint = "A full clone of the repository has the graders."
    else:
        source_hint = "The benchmark publishes its full fixtures on Hugging Face, as claw-eval/Claw-Eval."
    return (
        f"The task lacks {file_list}. {source_hint} "
        "Put what is missing in place, and run `clawboard suite add` again."
    )


def _read_head_commit(checkout_root: Path) -> str:
    """Return the hash of HEAD, or an empty string if git is missing or `checkout_root` has no `.git`."""
    command = ["git", "--git-dir", str(checkout_root / ".git"), "rev-parse", "--verify", "--quiet", "HEAD"]
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""
