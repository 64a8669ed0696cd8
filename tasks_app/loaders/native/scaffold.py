"""Generates a working example task, and the JSON Schema that editors validate task.yaml against."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec
from django.conf import settings

from mock_services.catalogue import SERVICE_CLASSES
from tasks_app.groups import CATEGORY_LABELS
from tasks_app.loaders.native.schema import SLUG_PATTERN, TaskFile
from tasks_app.loaders.yaml_parsing import TaskFileError

SCHEMA_FILE_NAME = "task.schema.json"
DEFAULT_SUITE_SLUG = "mine"
MAX_SLUG_LENGTH = 80


def build_task_schema() -> dict[str, Any]:
    """Build the JSON Schema of task.yaml, including the valid categories and service names."""
    schema = msgspec.json.schema(TaskFile)
    properties = schema["$defs"]["TaskFile"]["properties"]
    properties["category"]["enum"] = list(CATEGORY_LABELS)
    properties["services"]["propertyNames"] = {"enum": list(SERVICE_CLASSES)}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def scaffold_task(task_directory: Path) -> list[Path]:
    """Write an example task into `task_directory`, and return the paths of all files written.

    The parent directory receives the JSON Schema, and a suite.yaml if it has none. Raise `FileExistsError` if
    the task already exists.
    """
    resolved_directory = task_directory.resolve()
    task_id = resolved_directory.name
    task_path = resolved_directory / "task.yaml"
    if not re.fullmatch(SLUG_PATTERN, task_id):
        raise TaskFileError(
            task_path,
            f"the directory name `{task_id}` is not a valid task id: "
            f"expected up to {MAX_SLUG_LENGTH} letters, digits, - and _",
        )
    task_yaml = _build_task_yaml(task_id)
    task_directory.mkdir(parents=True, exist_ok=True)
    with task_path.open("x", encoding="utf-8") as file:
        file.write(task_yaml)

    suite_directory = resolved_directory.parent
    schema_path = suite_directory / SCHEMA_FILE_NAME
    schema_path.write_text(json.dumps(build_task_schema(), indent=1) + "\n", "utf-8")
    written_paths = [task_path, schema_path]
    suite_path = suite_directory / "suite.yaml"
    if not suite_path.exists():
        suite_path.write_text(_build_suite_yaml(suite_directory.name), "utf-8")
        written_paths.append(suite_path)
    return written_paths


def _build_task_yaml(task_id: str) -> str:
    """Return the example task, with its first line replaced by a schema reference and the id `task_id`."""
    example = (settings.FIXTURES_DIRECTORY / "new-task.yaml").read_text("utf-8")
    example_without_id = example.partition("\n")[2]
    schema_comment = f"# yaml-language-server: $schema=../{SCHEMA_FILE_NAME}"
    return f"{schema_comment}\nid: {json.dumps(task_id)}\n{example_without_id}"


def _build_suite_yaml(directory_name: str) -> str:
    """Return a suite.yaml whose slug and title are derived from `directory_name`."""
    slug = re.sub(r"[^a-z0-9]+", "-", directory_name.lower()).strip("-")
    slug = slug[:MAX_SLUG_LENGTH] or DEFAULT_SUITE_SLUG
    title = directory_name or slug
    return f"slug: {json.dumps(slug)}\ntitle: {json.dumps(title, ensure_ascii=False)}\n"
