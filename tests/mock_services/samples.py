"""Minimal fixtures for each mock service, and helpers that call its tools."""

import asyncio
from datetime import date

from mock_services.catalogue import SERVICE_CLASSES
from mock_services.clock import ServiceClock
from mock_services.faults import FaultInjector
from mock_services.host import ServiceHost, ServiceSetup
from mock_services.records import Timestamp

TODAY = date(2026, 3, 10)
SAMPLE_VALUES_BY_TYPE = {Timestamp: "2026-03-09T10:00:00Z", bool: True, list[str]: ["a"]}
NON_RECORD_FIXTURES = {
    "web": {"pages": [{"url": "a"}]},
    "ocr": {"text": "a"},
    "caption": {"text": "a"},
    "documents": {"a": ["one", "two"]},
}
# The service kind and the endpoint of each tool.
ROUTES_BY_TOOL = {
    endpoint.tool_name: (kind, endpoint)
    for kind, service_class in SERVICE_CLASSES.items()
    for endpoint in service_class.endpoints.values()
}


def build_record(kind, record_id="a", **fields):
    """Build a record of the service `kind` from `fields` and sample values for its other required fields."""
    service_class = SERVICE_CLASSES[kind]
    required_values = {
        field: SAMPLE_VALUES_BY_TYPE.get(field_type, "a")
        for field, field_type in service_class.required.items()
    }
    return {service_class.key: record_id, **required_values, **fields}


def build_minimal_fixtures(kind):
    return NON_RECORD_FIXTURES.get(kind) or [build_record(kind)]


def build_service_host(today=TODAY, fault_injector=None, **fixtures_by_kind):
    setups = [ServiceSetup(kind, kind, fixtures) for kind, fixtures in fixtures_by_kind.items()]
    return ServiceHost(setups, ServiceClock(today), fault_injector or FaultInjector())


def build_minimal_host(kind, today=TODAY):
    """Build a host whose only service is `kind`, with minimal fixtures."""
    return build_service_host(today, **{kind: build_minimal_fixtures(kind)})


def call_service_tool(host, tool_name, /, **body):
    """Send `body` to the endpoint of `tool_name`, and return the audit log entry."""
    kind, endpoint = ROUTES_BY_TOOL[tool_name]
    return asyncio.run(host.handle_request(kind, endpoint.path, body, tool=tool_name))
