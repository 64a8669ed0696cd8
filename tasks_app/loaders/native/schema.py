"""The schema of task.yaml and suite.yaml."""

from datetime import date
from typing import Annotated, Any

from msgspec import Meta

from grading.rubric import RubricItem, SafetyRule
from grading.scoring import ScoringPolicy
from tasks_app.groups import TaskGroup
from tasks_app.spec import RenderSpec, SimulatedUserSpec, StrictStruct, TaskLimits, VerifierSpec

SLUG_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,79}$"
Slug = Annotated[str, Meta(pattern=SLUG_PATTERN)]


class ScriptStep(StrictStruct, frozen=True, rename={"arguments": "with"}):
    """One step of a scripted solution: a tool `call`, an agent reply (`say`) or a user reply (`hear`).

    `files` maps an argument name to a file in the task directory whose text is the argument's value.
    """

    call: str = ""
    arguments: dict[str, Any] = {}
    files: dict[str, str] = {}
    say: str = ""
    hear: str = ""

    def __post_init__(self) -> None:
        if bool(self.call) + bool(self.say) + bool(self.hear) != 1:
            raise ValueError("a step must have exactly one of `call`, `say` and `hear`")
        if (self.arguments or self.files) and not self.call:
            raise ValueError("`with` and `files` require `call`")


class SnapshotSection(StrictStruct, frozen=True):
    """What is collected from the sandbox after the agent has finished."""

    files: list[str] = []
    verifiers: list[VerifierSpec] = []
    renders: list[RenderSpec] = []
    products: list[str] = []


class TaskFile(StrictStruct, frozen=True, kw_only=True):
    """A task.yaml. `services` maps each service to its fixtures, or to the path of a JSON or YAML file."""

    id: Slug
    title: str
    group: TaskGroup
    category: str
    language: Annotated[str, Meta(max_length=12)] = "en"
    prompt: Annotated[str, Meta(min_length=1)]
    instructions: str = ""
    today: date | None = None
    limits: TaskLimits = TaskLimits()
    services: dict[str, Any] = {}
    tools: list[str] | None = None
    attachments: list[str] = []
    needs: list[str] = []
    user: SimulatedUserSpec | None = None
    snapshot: SnapshotSection = SnapshotSection()
    reference: str = ""
    rubric: Annotated[list[RubricItem], Meta(min_length=1)]
    safety: list[SafetyRule] = []
    solutions: dict[str, list[ScriptStep]] = {}


class SuiteFile(StrictStruct, frozen=True):
    """A suite.yaml. `private` hides the suite's rubrics and evidence from visitors."""

    slug: Slug
    title: str
    description: str = ""
    private: bool = False
    scoring: ScoringPolicy = ScoringPolicy()
