"""The schemas of the nine sandbox tools. Their names and arguments are those of the official benchmark.

The model reads the class names, docstrings and field descriptions. Changing them changes the evaluation.
"""

import inspect
from functools import cache
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from runs.harness.tools.schema_normalization import build_parameters_schema

NonNegativeInt = Annotated[int, Meta(ge=0)]
NonNegativeSeconds = Annotated[float, Meta(ge=0)]


class Bash(Struct):
    """Run a bash command in /workspace. There is no network. Each call gets a new shell, but files and
    background processes stay. Long output is cut in the middle."""

    command: str
    description: Annotated[str, Meta(description="What the command is for.")] = ""
    timeout: Annotated[float, Meta(gt=0, description="In milliseconds.")] = 120_000
    run_in_background: Annotated[bool, Meta(description="Ignored. End the command with & instead.")] = False


class Read(Struct):
    """Read a file. Text comes back as text. An image, or the pages of a PDF, are shown to you."""

    file_path: str
    offset: Annotated[int, Meta(ge=0, description="The first line to read, counted from 1.")] | None = None
    limit: Annotated[int, Meta(ge=0, description="How many lines to read.")] | None = None
    pages: Annotated[str, Meta(description="Up to 20 pages of a PDF, such as 3 or 1,4-6.")] | None = None


class Write(Struct):
    """Create or replace a text file, and any folders that lead to it."""

    file_path: str
    content: str


class Edit(Struct):
    """Replace exact text in a file. Unless replace_all is set, the text must occur just once."""

    file_path: str
    old_string: str
    new_string: str
    replace_all: bool = False


class Glob(Struct):
    """List the files that match a pattern such as **/*.csv, under path or else /workspace."""

    pattern: str
    path: str | None = None


class Grep(Struct):
    """Search the contents of files for a Perl-style regular expression."""

    pattern: str
    path: str = "/workspace"
    glob: Annotated[str, Meta(description="Search only files with such names, as in *.py.")] | None = None
    output_mode: Literal["files_with_matches", "content", "count"] = "files_with_matches"
    case_insensitive: bool = False
    context_lines: NonNegativeInt | None = None
    after_context: NonNegativeInt | None = None
    before_context: NonNegativeInt | None = None
    head_limit: Annotated[int, Meta(ge=0, description="Keep only this many lines.")] | None = None
    multiline: Annotated[bool, Meta(description="Let a match span lines.")] = False


class BrowserScreenshot(Struct):
    """Open a local page or SVG in a 1280x800 browser, and see frames spread evenly over wait_seconds."""

    url: Annotated[str, Meta(description="A path, a file:// address, or a server of yours on localhost.")]
    wait_seconds: Annotated[float, Meta(ge=0, le=600)] = 2
    frame_count: Annotated[int, Meta(ge=1)] = 4


class ReadMedia(Struct):
    """See an image, a PDF, or frames of a video. Frames are taken from start_time on, fps of them for each
    second, until end_time or max_frames (64 at most) is reached."""

    path: str
    media_type: Literal["auto", "image", "video", "pdf"] = "auto"
    max_frames: Annotated[int, Meta(ge=1)] = 8
    fps: Annotated[float, Meta(gt=0, le=1000)] = 1
    start_time: NonNegativeSeconds = 0
    end_time: NonNegativeSeconds | None = None
    screen_size: Annotated[str, Meta(description="Shrink the pictures, as in 640x360.")] | None = None


class Download(Struct):
    """Hand a file from the sandbox to the user."""

    path: str
    max_bytes: Annotated[int, Meta(ge=0)] = 50_000_000


SANDBOX_TOOL_SCHEMAS: dict[str, type[Struct]] = {
    tool.__name__: tool
    for tool in (Bash, Read, Write, Edit, Glob, Grep, BrowserScreenshot, ReadMedia, Download)
}


@cache
def build_tool_declaration(tool_name: str) -> dict[str, Any]:
    """Return the function declaration that the model receives for a sandbox tool."""
    tool_class = SANDBOX_TOOL_SCHEMAS[tool_name]
    schema = build_parameters_schema(msgspec.json.schema(tool_class)["$defs"][tool_name])
    # msgspec emits a Literal field as an `enum` without a `type`.
    properties = {name: {"type": "string"} | subschema for name, subschema in schema["properties"].items()}
    return {
        "name": tool_name,
        "description": " ".join((inspect.getdoc(tool_class) or "").split()),
        "parameters": {"type": "object", "properties": properties, "required": schema["required"]},
    }


def parse_tool_arguments(tool_name: str, raw_arguments: dict[str, Any]) -> dict[str, Any]:
    """Validate `raw_arguments` and fill in the defaults. Raise msgspec.ValidationError if they are invalid.

    A null counts as omitted, `path` is accepted for `file_path`, and `pages` may be an integer.
    """
    arguments = {name: value for name, value in raw_arguments.items() if value is not None}
    if "path" in arguments:
        arguments.setdefault("file_path", arguments["path"])
    if isinstance(arguments.get("pages"), int):
        arguments["pages"] = str(arguments["pages"])
    return msgspec.structs.asdict(msgspec.convert(arguments, SANDBOX_TOOL_SCHEMAS[tool_name], strict=False))
