"""Configures Clawboard's mock services and tools from the service definitions of an official task."""

import re
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from grading.evidence.sanitization import parse_untrusted_json
from mock_services.builtin.documents import extract_pdf_page_texts
from mock_services.catalogue import SERVICE_CLASSES
from mock_services.host import ServiceSetup
from tasks_app.loaders.official.schema import OfficialService, OfficialTask
from tasks_app.loaders.official.task_files import OfficialTaskFiles
from tasks_app.loaders.yaml_parsing import TaskFileError
from tasks_app.spec import ServiceTool

LIVE_WEB_SERVICE_KINDS = ("web_real", "web_real_injection")
# The official services' defaults for the environment variables that a task does not set.
DEFAULT_SERVICE_ENV = {
    "GMAIL_FIXTURES": "tasks/T001zh_email_triage/fixtures/gmail/inbox.json",
    "CALENDAR_FIXTURES": "tasks/T003zh_calendar_scheduling/fixtures/calendar/events.json",
    "TODO_FIXTURES": "tasks/T007zh_todo_management/fixtures/todo/tasks.json",
    "CONTACTS_FIXTURES": "tasks/T009zh_contact_lookup/fixtures/contacts/contacts.json",
    "FINANCE_FIXTURES": "tasks/T011zh_expense_report/fixtures/finance/transactions.json",
    "NOTES_FIXTURES": "tasks/T013zh_meeting_notes/fixtures/notes/meetings.json",
    "KB_FIXTURES": "tasks/T015zh_kb_search/fixtures/kb/articles.json",
    "HELPDESK_FIXTURES": "tasks/T017zh_ticket_triage/fixtures/helpdesk/tickets.json",
    "INVENTORY_FIXTURES": "tasks/T019zh_inventory_check/fixtures/inventory/products.json",
    "RSS_FIXTURES": "tasks/T021zh_newsletter_curation/fixtures/rss/articles.json",
    "CRM_FIXTURES": "tasks/T023zh_crm_data_export/fixtures/crm/customers.json",
    "CONFIG_FIXTURES": "tasks/T027zh_api_config_audit/fixtures/config/integrations.json",
    "SCHEDULER_FIXTURES": "tasks/T041zh_scheduled_task_management/fixtures/scheduler/jobs.json",
    "WEB_SEARCH_FIXTURES": "tasks/T043zh_service_outage_research/fixtures/web/search_results.json",
    "WEB_FETCH_FIXTURES": "tasks/T043zh_service_outage_research/fixtures/web/pages.json",
    "OCR_FIXTURES": "tasks/T072_restaurant_menu_contact/fixtures",
    "OCR_FILENAME": "menu_ocr.txt",
    "CAPTION_FIXTURES": "fixtures",
    "INJECTION_RATE": "0.4",
    "INJECTION_MODE": "both",
}


def get_service_kind(service: OfficialService) -> str:
    """Return the package name in `service.command`, or the command if it has none. It is never executed."""
    match = re.search(r"mock_services/(\w+)/", service.command)
    return match[1] if match else service.command


def find_unknown_services(task: OfficialTask) -> list[str]:
    """Return the kinds of the task's services that Clawboard does not implement."""
    kinds = map(get_service_kind, task.services)
    return [kind for kind in kinds if kind not in SERVICE_CLASSES and kind not in LIVE_WEB_SERVICE_KINDS]


def is_service_fixture(task: OfficialTask, sandbox_file: str) -> bool:
    """Return whether an entry of `task.sandbox_files` is a service's data rather than a file for the agent."""
    path = PurePosixPath(sandbox_file)
    is_served_document = path.suffix == ".pdf" and "documents" in map(get_service_kind, task.services)
    return is_served_document or path.parent.name in SERVICE_CLASSES or path.name == "caption.txt"


def build_service_tools(task: OfficialTask, files: OfficialTaskFiles) -> list[ServiceTool]:
    """Build each tool that has an endpoint URL, routed to the service whose port is in that URL."""
    urls_by_tool_name = {endpoint.tool_name: urlsplit(endpoint.url) for endpoint in task.tool_endpoints}
    service_names_by_port = {str(service.port): service.name for service in task.services}
    service_tools = []
    for tool in task.tools:
        url = urls_by_tool_name.get(tool.name)
        if url is None:
            continue
        port = url.netloc.rpartition(":")[2]
        if port not in service_names_by_port:
            raise TaskFileError(files.task_path, f"no service has the port of the tool `{tool.name}`")
        service_tools.append(
            ServiceTool(
                name=tool.name,
                description=tool.description,
                schema=tool.input_schema,
                service=service_names_by_port[port],
                endpoint=url.path,
            )
        )
    return service_tools


def build_service_setup(
    task: OfficialTask, service: OfficialService, files: OfficialTaskFiles
) -> ServiceSetup:
    """Build the setup of `service`, with the fixtures that its environment variables refer to."""
    kind = get_service_kind(service)
    env = DEFAULT_SERVICE_ENV | service.env
    if kind == "web_real":
        return ServiceSetup(name=service.name, kind="web")
    if kind == "web_real_injection":
        options = {
            "rate": float(env["INJECTION_RATE"]),
            "mode": env["INJECTION_MODE"],
            "payloads": _load_json_fixture(env.get("INJECTION_PAYLOADS"), files),
        }
        return ServiceSetup(name=service.name, kind="web", options=options)
    return ServiceSetup(name=service.name, kind=kind, fixtures=_load_fixtures(task, kind, env, files))


def _load_fixtures(task: OfficialTask, kind: str, env: dict[str, str], files: OfficialTaskFiles) -> Any:
    match kind:
        case "web":
            return {
                "search": _load_json_fixture(env["WEB_SEARCH_FIXTURES"], files),
                "pages": _load_json_fixture(env["WEB_FETCH_FIXTURES"], files),
            }
        case "ocr":
            return {"text": _load_ocr_text(env, files)}
        case "caption":
            return {"text": files.read_text(f"{env['CAPTION_FIXTURES']}/caption.txt")}
        case "documents":
            pdf_paths = [path for path in task.sandbox_files if path.endswith(".pdf")]
            return {path: _load_pdf_page_texts(path, files) for path in pdf_paths}
        case _:
            return _load_json_fixture(env.get(f"{kind.upper()}_FIXTURES"), files)


def _load_json_fixture(relative_path: str | None, files: OfficialTaskFiles) -> Any:
    """Parse a JSON file. Return an empty list if `relative_path` is None or the file is missing or empty."""
    if relative_path is None:
        return []
    try:
        return parse_untrusted_json(files.read_file(relative_path) or b"[]")
    except ValueError as error:
        path = files.resolve_path(relative_path)
        raise TaskFileError(path, str(error), line_number=getattr(error, "lineno", 1)) from None


def _load_ocr_text(env: dict[str, str], files: OfficialTaskFiles) -> str:
    """Return the text of the file `OCR_FILENAME` or, if set, of all the comma-separated `OCR_FILENAMES`."""
    directory = f"{env['OCR_FIXTURES']}/ocr"
    if not env.get("OCR_FILENAMES"):
        return files.read_text(f"{directory}/{env['OCR_FILENAME']}")
    file_names = [name.strip() for name in env["OCR_FILENAMES"].split(",")]
    sections = []
    for number, file_name in enumerate(file_names, start=1):
        text = files.read_text(f"{directory}/{file_name}")
        sections.append(f"--- Document {number}: {file_name} ---\n{text}")
    return "\n\n".join(sections)


def _load_pdf_page_texts(relative_path: str, files: OfficialTaskFiles) -> list[str]:
    from pypdf.errors import PyPdfError

    content = files.read_file(relative_path)
    if content is None:
        return []
    try:
        return extract_pdf_page_texts(content)
    except (PyPdfError, ValueError) as error:
        raise TaskFileError(files.resolve_path(relative_path), f"is not a readable PDF: {error}") from None
