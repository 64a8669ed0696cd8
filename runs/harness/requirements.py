"""What a task requires of the host: sandbox software and live web access."""

import os
from pathlib import PurePosixPath

from runs.harness.sandbox.backend_selection import probe_sandbox
from runs.harness.sandbox.guest.media import VIDEO_SUFFIXES
from tasks_app.spec import SnapshotPlan, TaskSpec

EMPTY_SNAPSHOT_PLAN = SnapshotPlan()
SEARXNG_URL_VARIABLE = "CLAWBOARD_SEARXNG_URL"
COMMON_IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg"}


def get_unrunnable_reason(
    spec: TaskSpec, snapshot_plan: SnapshotPlan = EMPTY_SNAPSHOT_PLAN, *, live_web: bool = False
) -> str:
    """Explain why this host cannot run the task and how to fix it, or return an empty string.

    `live_web` is whether the run allows live web access.
    """
    if error_message := get_live_web_error(spec, is_live_web_allowed=live_web):
        return error_message
    requirements = get_sandbox_requirements(spec, snapshot_plan)
    return probe_sandbox().describe_unmet_requirements(requirements) if requirements else ""


def uses_live_web(spec: TaskSpec, *, is_live_web_allowed: bool) -> bool:
    """Return whether the task's web service is backed by the live web.

    A web service with fixtures uses them in every run, because the task's rubric was written for them.
    """
    return is_live_web_allowed and any(
        service.kind == "web" and not service.fixtures for service in spec.services
    )


def get_live_web_error(spec: TaskSpec, *, is_live_web_allowed: bool) -> str:
    """Explain why the task cannot have the live web access that it needs, or return an empty string."""
    if spec.live_web and not is_live_web_allowed:
        return f"This task needs the live web. Set {SEARXNG_URL_VARIABLE}, and turn on live web for the run."
    has_searxng_url = os.environ.get(SEARXNG_URL_VARIABLE, "").startswith(("http://", "https://"))
    if uses_live_web(spec, is_live_web_allowed=is_live_web_allowed) and not has_searxng_url:
        return f"Live web search requires SearXNG. Set {SEARXNG_URL_VARIABLE} to its http or https URL."
    return ""


def get_sandbox_requirements(spec: TaskSpec, snapshot_plan: SnapshotPlan) -> list[str]:
    """Return the software that the task's sandbox must provide, or an empty list if it uses no sandbox."""
    if not spec.sandbox_tools and snapshot_plan == EMPTY_SNAPSHOT_PLAN:
        return []
    suffixes = {PurePosixPath(path).suffix.lower() for path in spec.workspace}
    has_read_tool = "Read" in spec.sandbox_tools
    has_read_media_tool = "ReadMedia" in spec.sandbox_tools
    requirements = ["bash", *spec.needs]
    if snapshot_plan.renders or "BrowserScreenshot" in spec.sandbox_tools:
        requirements.append("chromium")
    if has_read_media_tool or (has_read_tool and suffixes & COMMON_IMAGE_SUFFIXES):
        requirements.append("python:PIL")
    if has_read_media_tool and suffixes & VIDEO_SUFFIXES:
        requirements.append("ffmpeg")
    if (has_read_media_tool or has_read_tool) and ".pdf" in suffixes:
        requirements.append("pdftoppm")
    return requirements
