"""Write an Inspect AI log with one sample of STEP_COUNT messages of 1 KB.

Usage, with Inspect AI's Python: inspect_log.py OUTPUT_DIRECTORY STEP_COUNT
"""

import sys
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageAssistant
from inspect_ai.solver import Generate, Solver, TaskState, solver

output_directory = sys.argv[1]
step_count = int(sys.argv[2])


@solver
def append_messages() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        state.messages += [
            ChatMessageAssistant(content=f"Marker{n}. " + "each entry needs a look " * 42)
            for n in range(step_count)
        ]
        return state

    return solve


(log,) = eval(
    Task([Sample("Go.")], solver=append_messages()), "mockllm/model", log_dir=output_directory, display="none"
)
Path(log.location).rename(Path(output_directory) / f"log{step_count}.eval")
