"""Papers that an official task expects the agent to download. The sandbox is offline, so users supply them."""

import re

from tasks_app.loaders.official.schema import OfficialTask
from tasks_app.loaders.official.task_files import OfficialTaskFiles

PAPERS_DIRECTORY = "papers"
# Frozen text: it is part of the agent's system prompt, and is hashed into the task version.
PAPERS_NOTICE = (
    f"The papers that the user names have been downloaded already, to /workspace/{PAPERS_DIRECTORY}."
)


def count_required_papers(task: OfficialTask) -> int:
    """Return the number of papers that the agent is expected to download.

    This applies to a document task without files or services. Its prompt contains the URL of each paper, or
    the title of a single one.
    """
    has_inputs = bool(task.sandbox_files or task.prompt.attachments or task.services)
    if has_inputs or not task.category.startswith("doc_"):
        return 0
    urls = set(re.findall(r"https?://\S+", task.prompt.text))
    return max(1, len(urls))


def list_provided_papers(task: OfficialTask, files: OfficialTaskFiles) -> list[str]:
    """Return the relative paths of the PDF files in `PAPERS_DIRECTORY`, if the task requires papers."""
    if not count_required_papers(task):
        return []
    paths = files.task_directory.glob(f"{PAPERS_DIRECTORY}/*")
    return sorted(f"{PAPERS_DIRECTORY}/{path.name}" for path in paths if path.suffix.lower() == ".pdf")


def get_missing_papers_reason(task: OfficialTask, files: OfficialTaskFiles) -> str:
    """Return the unrunnable reason of a task with too few papers, or an empty string. The text is hashed."""
    if len(list_provided_papers(task, files)) >= count_required_papers(task):
        return ""
    return (
        "The agent is to download papers, and the sandbox has no network. Save each paper that the prompt "
        f"names as a PDF in a folder `{PAPERS_DIRECTORY}` beside task.yaml, and run `clawboard suite add` again."
    )
