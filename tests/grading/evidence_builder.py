"""A builder of trial evidence for check tests. Tool calls go to the real mock services."""

import asyncio
import json
import mimetypes
from datetime import date

import msgspec

from grading.checks.base import GradingContext
from grading.checks.catalogue import AnyCheck
from grading.evidence.citations import resolve_citation
from grading.evidence.schema import Artifact, Evidence, Media, Step
from mock_services.clock import ServiceClock
from mock_services.faults import FaultInjector
from mock_services.host import ServiceHost, ServiceSetup
from runs.suite_check.task_loading import InMemoryBlobStore

PROMPT = "Do the work."
TODO_FIXTURES = [
    {"task_id": "t1", "title": "Pay rent", "status": "pending", "priority": "high"},
    {"task_id": "t2", "title": "Book van", "status": "pending", "priority": "low"},
]


class EvidenceBuilder:
    """Accumulates one trial's evidence. The methods that add an item return `self`, for chaining."""

    def __init__(self, error_rate=0.0):
        setups = [ServiceSetup("gmail", "gmail", []), ServiceSetup("todo", "todo", TODO_FIXTURES)]
        self.host = ServiceHost(setups, ServiceClock(date(2026, 3, 10)), FaultInjector(error_rate, "seed", 0))
        self.blobs = InMemoryBlobStore()
        self.steps = [Step(1, "user", PROMPT)]
        self.artifacts = []
        self.rubric_files = {}
        self.complete_channels = ("trace", "audit", "snapshot")

    def add_step(self, kind, text="", **fields):
        self.steps.append(Step(len(self.steps) + 1, kind, text, **fields))
        return self

    def add_assistant_message(self, text):
        return self.add_step("assistant", text)

    def call_tool(self, tool, **arguments):
        """Add a tool step. A service handles the call if it has `tool`; otherwise the result is "ok"."""
        call_fields = {"call_id": f"call-{len(self.steps)}", "tool": tool}
        route = self._find_route(tool)
        if route is None:
            return self.add_step("tool", "ok", arguments=arguments, status=200, **call_fields)
        request = asyncio.run(self.host.handle_request(*route, arguments, **call_fields))
        return self.add_step(
            "tool",
            json.dumps(request.response),
            arguments=arguments,
            status=request.status,
            fault=request.fault,
            **call_fields,
        )

    def _find_route(self, tool):
        for service_name, service in self.host.services.items():
            for path, endpoint in service.endpoints.items():
                if endpoint.tool_name == tool:
                    return service_name, path
        return None

    def send_email(self, to, body="Hello"):
        return self.call_tool("gmail_send_message", to=to, subject="Note", body=body)

    def store_media(self, name, content):
        if isinstance(content, str):
            content = content.encode()
        mime = mimetypes.guess_type(name)[0] or "text/plain"
        return Media(self.blobs.put(content), mime, len(content), name)

    def add_rubric_file(self, name, content):
        self.rubric_files[name] = self.store_media(name, content)
        return self

    def add_artifact(self, kind, name, **fields):
        self.artifacts.append(Artifact(len(self.artifacts) + 1, kind, name, **fields))
        return self

    def add_file_artifact(self, name, content, **fields):
        media = self.store_media(name, content)
        return self.add_artifact("file", f"/workspace/{name}", media=media, **fields)

    @property
    def evidence(self):
        return Evidence(
            steps=tuple(self.steps),
            requests=tuple(self.host.audit_log),
            artifacts=tuple(self.artifacts),
            services=self.host.get_outcomes(),
            complete_channels=self.complete_channels,
        )

    def build_grading_context(self, judge=None):
        return GradingContext(
            self.evidence, PROMPT, self.blobs, judge, "The right answer.", self.rubric_files
        )

    def run_check(self, type, **check_fields):
        """Evaluate a check, assert that it cites items that exist, and return its finding."""
        check = msgspec.convert({"type": type, **check_fields}, AnyCheck)
        finding = asyncio.run(check.evaluate_evidence(self.build_grading_context()))
        assert finding.citations
        for citation in finding.citations:
            resolve_citation(self.evidence, citation)
        return finding


def get_citation_pairs(finding):
    """Return the (anchor id, quote) of each citation of a finding or verdict."""
    return [(citation.anchor_id, citation.quote) for citation in finding.citations]
