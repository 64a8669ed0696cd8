"""Write a Harbor job with one trial of STEP_COUNT steps of 1 KB.

Usage, with Harbor's Python: harbor_job.py OUTPUT_DIRECTORY STEP_COUNT
"""

import json
import sys
from pathlib import Path

from harbor.models.trial.config import TaskConfig, TrialConfig
from harbor.models.trial.result import AgentInfo, TrialResult

step_count = int(sys.argv[2])
trial_directory = Path(sys.argv[1]) / f"job{step_count}" / "trial"
(trial_directory / "agent").mkdir(parents=True)
config = TrialConfig(task=TaskConfig(path=Path("task")), trial_name="trial")
result = TrialResult(
    task_name="task",
    trial_name="trial",
    trial_uri=trial_directory.as_uri(),
    task_id=config.task.get_task_id(),
    task_checksum="0",
    config=config,
    agent_info=AgentInfo(name="script", version="1"),
    started_at="2026-01-01T00:00:00",
    finished_at="2026-01-01T00:01:00",
)
steps = [
    {"step_id": n + 1, "source": "agent", "message": f"Marker{n}. " + "each entry needs a look " * 42}
    for n in range(step_count)
]
trajectory = {
    "schema_version": "ATIF-v1.6",
    "session_id": "s",
    "agent": {"name": "script", "version": "1"},
    "steps": steps,
}
(trial_directory / "config.json").write_text(config.model_dump_json())
(trial_directory / "result.json").write_text(result.model_dump_json())
(trial_directory / "agent" / "trajectory.json").write_text(json.dumps(trajectory))
