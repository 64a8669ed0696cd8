"""Generate the media of the built-in Multimodal tasks: `python scripts/media/make.py [TASK ...]`.

Each module in scenes/ renders one task's files from data and computes the expected answer from the same data. The
answer is written to the task's solutions/ or verifiers/, so `clawboard suite check` fails if the media and the rubric
are inconsistent. Requires ffmpeg and the DejaVu and Noto CJK fonts.
"""

import argparse
import importlib
from pathlib import Path

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
SUITE_DIRECTORY = SCRIPT_DIRECTORY.parents[1] / "fixtures" / "builtin"


def main() -> None:
    available_task_ids = sorted(path.stem.replace("_", "-") for path in SCRIPT_DIRECTORY.glob("scenes/*.py"))
    parser = argparse.ArgumentParser(description="Generate the media of the built-in Multimodal tasks.")
    parser.add_argument("task_ids", nargs="*", metavar="TASK", help="task id (default: all tasks)")
    selected_task_ids = parser.parse_args().task_ids or available_task_ids
    unknown_task_ids = sorted(set(selected_task_ids) - set(available_task_ids))
    if unknown_task_ids:
        parser.error(
            f"unknown TASK: {', '.join(unknown_task_ids)} (choose from {', '.join(available_task_ids)})"
        )
    for task_id in selected_task_ids:
        scene_module = importlib.import_module(f"scenes.{task_id.replace('-', '_')}")
        scene_module.generate_task_files(SUITE_DIRECTORY / task_id)
        print(task_id)


if __name__ == "__main__":
    main()
