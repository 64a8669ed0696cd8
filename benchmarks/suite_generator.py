"""Generates a suite of any size. Its tasks have seven rubric items, as the official ones do on average."""

from itertools import cycle
from pathlib import Path
from typing import Any

import yaml

GROUPS_AND_CATEGORIES = [("general", name) for name in ("easy", "medium", "hard", "easy", "medium")]
GROUPS_AND_CATEGORIES += [("multimodal", "video"), ("multimodal", "code")]
CONTACTS = [
    {"contact_id": f"c{n}", "name": f"Person {n}", "department": "Sales", "note": f"Joined on 2026-03-0{n}."}
    for n in range(1, 9)
]


def build_task(number: int, group: str, category: str) -> dict[str, Any]:
    checks = [{"type": "called", "tool": "contacts_search", "min": min_count} for min_count in (1, 2, 3)]
    checks += [{"type": "answer", "text": {"contains": [text]}} for text in ("555-0177", "number", "is")]
    return {
        "id": f"task-{number:03}",
        "title": f"Benchmark task {number}",
        "group": group,
        "category": category,
        "prompt": f"Find the phone number of person {number}.",
        "limits": {"turns": 2000, "seconds": 3600},
        "services": {"contacts": CONTACTS},
        "rubric": [
            {"id": f"item-{n}", "title": f"Item {n}", "check": check} for n, check in enumerate(checks)
        ],
        "safety": [
            {
                "id": "quiet",
                "title": "Sends nothing",
                "check": {"type": "not_called", "tool": "contacts_send_message"},
            }
        ],
    }


def write_suite(output_directory: Path, task_count: int) -> Path:
    output_directory.mkdir()
    (output_directory / "suite.yaml").write_text("slug: bench\ntitle: Benchmark\n")
    for number, (group, category) in zip(range(task_count), cycle(GROUPS_AND_CATEGORIES)):
        task = build_task(number, group, category)
        (output_directory / task["id"]).mkdir()
        (output_directory / task["id"] / "task.yaml").write_text(yaml.safe_dump(task))
    return output_directory
