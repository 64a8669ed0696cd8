"""Requests that the official harness recorded get the same responses from the mock services."""

import asyncio
import json
import shutil
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from types import SimpleNamespace

import pytest

from grading.formats.claw_eval.writer import build_audit_data
from mock_services.clock import ServiceClock, is_timestamp, parse_timestamp
from mock_services.faults import FaultInjector
from mock_services.host import ServiceHost
from tasks_app.loaders.official.loader import load_official_task
from tests.support.environment import require_test_data

EPOCH = datetime.fromtimestamp(0, UTC)
INJECTED_FAULT_ERRORS = ("rate_limit_exceeded", "internal_server_error")
# The official services started, and so shifted their dates, shortly before the trace did.
MAX_CLOCK_SKEW = timedelta(minutes=2)


@dataclass(frozen=True)
class RecordedClock(ServiceClock):
    """A clock that is frozen at the start of a recorded trace."""

    start: datetime | None = None

    def get_current_time(self):
        return self.start


@pytest.fixture(scope="module")
def load_task_spec(tmp_path_factory):
    """A cached function that loads the spec of an official task by its id."""
    checkout_root = tmp_path_factory.mktemp("official")
    shutil.unpack_archive(require_test_data("official-task-data.tar.xz"), checkout_root, filter="data")
    null_blob_store = SimpleNamespace(put=lambda content: "")

    @cache
    def load_spec(task_id):
        return load_official_task(checkout_root / "tasks" / task_id / "task.yaml", null_blob_store).spec

    return load_spec


def matches_recording(actual, recorded):
    """Compare two JSON values, including key order. Timestamps may differ by less than `MAX_CLOCK_SKEW`."""
    if isinstance(actual, dict) and isinstance(recorded, dict):
        if "feed_id" in recorded and "categories" in recorded:
            # The official service serializes a set, whose order differs between recordings.
            recorded = {**recorded, "categories": sorted(recorded["categories"])}
        if list(actual) != list(recorded):
            return False
        return all(matches_recording(actual[key], recorded[key]) for key in actual)
    if isinstance(actual, list) and isinstance(recorded, list):
        return len(actual) == len(recorded) and all(map(matches_recording, actual, recorded))
    if actual != recorded and is_timestamp(actual) and is_timestamp(recorded):
        return abs(parse_timestamp(actual) - parse_timestamp(recorded)) < MAX_CLOCK_SKEW
    return actual == recorded


def normalize_audit_data(audit_data, start_time=EPOCH):
    """Remove the calls' timestamps, and any call before `start_time`, such as the harness's health check."""
    calls = [dict(call) for call in audit_data["calls"] if parse_timestamp(call["timestamp"]) >= start_time]
    for call in calls:
        del call["timestamp"]
        if call["endpoint"] == "/ocr/extract":
            # The official service may omit the response from its log; the mock service never does.
            call.pop("response_body", None)
    return {**audit_data, "calls": calls}


async def assert_replay_matches_trace(events, spec):
    """Replay the requests in a trace's `events`, and return the counts of compared requests and audit logs."""
    clock = RecordedClock(spec.today, parse_timestamp(events[0]["timestamp"]))
    host = ServiceHost(spec.services, clock, FaultInjector())
    tools_by_name = {tool.name: tool for tool in spec.tools}
    comparison_counts = Counter()
    for event in events:
        if (
            event["type"] == "tool_dispatch"
            and event["response_body"].get("error") not in INJECTED_FAULT_ERRORS
        ):
            tool = tools_by_name[event["tool_name"]]
            request = await host.handle_request(tool.service, tool.endpoint, event["request_body"])
            assert request.status == event["response_status"], (spec.id, event)
            assert matches_recording(request.response, event["response_body"]), (spec.id, request, event)
            comparison_counts["requests"] += 1
        elif event["type"] == "audit_snapshot":
            evidence = SimpleNamespace(services=host.get_outcomes(), requests=host.audit_log)
            actual = normalize_audit_data(build_audit_data(evidence)[event["service_name"]])
            recorded = normalize_audit_data(event["audit_data"], start_time=clock.start)
            assert matches_recording(actual, recorded), (spec.id, actual, recorded)
            comparison_counts["audits"] += 1
    return comparison_counts


@pytest.mark.parametrize(("archive_name", "request_count"), [("careful.zip", 5342), ("hasty.tar.gz", 3136)])
def test_recorded_requests_get_recorded_responses(archive_name, request_count, load_task_spec, tmp_path):
    unpack_options = {} if archive_name.endswith(".zip") else {"filter": "data"}
    shutil.unpack_archive(require_test_data(f"scripted/{archive_name}"), tmp_path, **unpack_options)
    comparison_counts = Counter()
    for trace_path in sorted(tmp_path.rglob("*.jsonl")):
        events = [json.loads(line) for line in trace_path.read_bytes().splitlines()]
        spec = load_task_spec(events[0]["task_id"])
        comparison_counts += asyncio.run(assert_replay_matches_trace(events, spec))
        comparison_counts["traces"] += 1
    assert comparison_counts == {"traces": 348, "requests": request_count, "audits": 912}
