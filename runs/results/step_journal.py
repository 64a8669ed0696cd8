"""An append-only file of a running trial's steps, which survives the death of its worker.

LiveStep rows are saved once a second, so a killed worker would lose the agent's last actions. The journal is
written before a tool call is executed. It is in the data directory, and so is readable only on its own host.
"""

from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import msgspec
from django.conf import settings

from grading.evidence.schema import Step
from runs.models import Trial

_ENCODER = msgspec.json.Encoder()


class StepJournal:
    """The journal of `trial` under its current lease."""

    def __init__(self, trial: Trial) -> None:
        file_name = f"{trial.pk}-{quote(trial.lease_owner, safe='')}.jsonl"
        self._path: Path = settings.DATA_DIRECTORY / "journals" / file_name
        self._written_count = 0

    def write_new_steps(self, steps: list[Step]) -> None:
        """Append the `steps` that are not yet written, if the last one is an action of the agent."""
        if steps[-1].kind not in ("assistant", "tool"):
            return
        # If the disk is full, the trial continues with its LiveStep rows alone.
        with suppress(OSError):
            if not self._written_count:
                self._path.parent.mkdir(exist_ok=True)
            with self._path.open("ab" if self._written_count else "wb", buffering=0) as file:
                file.write(_ENCODER.encode_lines(steps[self._written_count :]))
        self._written_count = len(steps)

    def read_steps(self) -> tuple[Step, ...]:
        """Return the steps before the first missing or incomplete one, or none if this host has no such file."""
        steps: list[Step] = []
        with suppress(FileNotFoundError, msgspec.DecodeError), self._path.open("rb") as file:
            for line in file:
                step = msgspec.json.decode(line, type=Step)
                if step.n != len(steps) + 1:
                    break
                steps.append(step)
        return tuple(steps)

    def delete_file(self) -> None:
        self._path.unlink(missing_ok=True)
