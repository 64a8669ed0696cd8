"""The parts of a task that the harness can access, which exclude its rubric. Files are referenced by SHA-256."""

# Frozen structure: the JSON of these structs is hashed into task versions. Renaming or reordering a field, or
# changing a default, creates new suite versions. A new field needs a default.

from datetime import date
from typing import Annotated, Any

from msgspec import Meta, Struct

from mock_services.host import ServiceSetup

SANDBOX_TOOLS = (
    "Bash",
    "Read",
    "Write",
    "Edit",
    "Glob",
    "Grep",
    "BrowserScreenshot",
    "ReadMedia",
    "Download",
)
ViewportPixels = Annotated[int, Meta(ge=16, le=4096)]
TimeOffsetSeconds = Annotated[float, Meta(ge=0, le=600)]


class StrictStruct(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A struct that rejects unknown keys when decoded, and omits default values when encoded."""


class ServiceTool(StrictStruct, frozen=True):
    """A tool whose calls are sent to the path `endpoint` of the mock service named `service`."""

    name: str
    description: str
    schema: dict[str, Any]
    service: str
    endpoint: str


class TaskLimits(StrictStruct, frozen=True):
    """The maximum number of agent turns, and the timeout in seconds, of one trial."""

    turns: Annotated[int, Meta(ge=1, le=5000)] = 30
    seconds: Annotated[float, Meta(gt=0, le=86400)] = 600


class SimulatedUserSpec(StrictStruct, frozen=True):
    """The simulated user, who replies up to `rounds` times. `persona` is sent only to the user's model."""

    persona: str
    rounds: Annotated[int, Meta(ge=1, le=100)] = 8


class TaskSpec(StrictStruct, frozen=True):
    """The input of a trial: the prompt, limits, services, tools and files of one task.

    Attributes:
        instructions: An addition to the agent's system prompt.
        today: The date at which the services' clock is fixed.
        workspace: The digest of each file, by its path under /workspace.
        attachments: The digest of each file that is sent with the prompt, by its path.
        needs: The programs that the sandbox must have. A Python module is written `python:NAME`.
        live_web: Whether the task requires the real web, and cannot be solved from fixtures.
    """

    id: str
    prompt: str
    instructions: str = ""
    today: date | None = None
    limits: TaskLimits = TaskLimits()
    services: list[ServiceSetup] = []
    tools: list[ServiceTool] = []
    sandbox_tools: list[str] = []
    workspace: dict[str, str] = {}
    attachments: dict[str, str] = {}
    needs: list[str] = []
    live_web: bool = False
    user: SimulatedUserSpec | None = None


class VerifierSpec(StrictStruct, frozen=True):
    """A shell command, `run`, that is executed in /workspace with a timeout of `seconds`."""

    name: str
    run: str
    seconds: Annotated[float, Meta(gt=0, le=3600)] = 60


class RenderSpec(StrictStruct, frozen=True):
    """Screenshots of a page or an SVG in the workspace, one for each time offset in `at`, in seconds.

    `setup` is JavaScript that runs once the page has loaded. `probe` is JavaScript that runs at each time
    offset; its value is stored with the screenshot.
    """

    name: Annotated[str, Meta(pattern=r"^\w[\w.-]{0,79}$")]
    page: str
    width: ViewportPixels = 1280
    height: ViewportPixels = 800
    at: Annotated[tuple[TimeOffsetSeconds, ...], Meta(min_length=1, max_length=64)] = (0.5,)
    setup: str = ""
    probe: str = ""


class SnapshotPlan(StrictStruct, frozen=True):
    """What is collected after the agent's processes have ended. It never enters the agent's sandbox.

    Attributes:
        files: Globs of the workspace files to collect.
        scripts: The digest of each file that the verifiers require, by its absolute path.
        products: Globs that are deleted from the verifiers' copy before they run, and collected afterwards.
    """

    files: list[str] = []
    verifiers: list[VerifierSpec] = []
    renders: list[RenderSpec] = []
    scripts: dict[str, str] = {}
    products: list[str] = []
