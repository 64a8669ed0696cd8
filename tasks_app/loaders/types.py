"""The output of a loader, which is the input of registration."""

from dataclasses import dataclass, field
from typing import Any

from grading.rubric import Rubric
from grading.scoring import ScoringPolicy
from tasks_app.spec import SnapshotPlan, TaskSpec


@dataclass(frozen=True)
class LoadedTask:
    """A validated task whose files are in the blob store.

    `rubric_item_count` includes safety rules. `unrunnable_reason` is empty unless a file or a service that the
    task requires is missing. `solutions` maps the name of each scripted solution to its steps.
    """

    title: str
    group: str
    category: str
    language: str
    cluster: str
    spec: TaskSpec
    snapshot: SnapshotPlan
    rubric: Rubric
    rubric_item_count: int
    unrunnable_reason: str = ""
    solutions: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class LoadedSuite:
    """A validated suite. `commit` is the Git commit of an official checkout, and otherwise empty."""

    slug: str
    title: str
    tasks: list[LoadedTask]
    policy: ScoringPolicy = field(default_factory=ScoringPolicy)
    description: str = ""
    private: bool = False
    commit: str = ""
