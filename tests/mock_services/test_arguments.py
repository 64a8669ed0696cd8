"""Every request gets a response, regardless of its arguments. An exception would leave the trial unscored."""

import asyncio
import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mock_services.catalogue import SERVICE_CLASSES
from tests.mock_services.samples import (
    ROUTES_BY_TOOL,
    TODAY,
    build_minimal_host,
    call_service_tool,
)

EDGE_CASE_STRINGS = [
    *("a", "", "all", "NaN", "-inf", "1e999", "9" * 5000, "\x00", "\ud800", "../..", "feed_01", "evt_002"),
    *("2026-03-09", "9999-12-31", "0001-01-01", "2026-02-30", "tomorrow at 3", "2026-03-09T10:00"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2026-03-09T24:00:00Z"),
]
EDGE_CASE_NUMBERS = [0, -1, 10**6, -(10**7), 10**9, 2**63, -(10**400), 1e308, 0.5, float("nan"), float("inf")]
VALID_VALUES_BY_TYPE = {"string": "a", "integer": 1, "number": 1, "boolean": True, "array": ["a"]}
VALID_VALUES_BY_ARGUMENT = {
    "date": "2026-03-09",
    "start_time": "2026-03-09T10:00:00Z",
    "end_time": "2026-03-09T11:00:00Z",
}

string_strategy = st.sampled_from(EDGE_CASE_STRINGS) | st.text(max_size=5)
number_strategy = st.sampled_from(EDGE_CASE_NUMBERS)
json_value_strategy = st.recursive(
    string_strategy | number_strategy | st.none() | st.booleans(),
    lambda children: st.lists(children, max_size=2) | st.dictionaries(string_strategy, children, max_size=2),
    max_leaves=3,
)
STRATEGIES_BY_TYPE = {
    "string": string_strategy,
    "integer": number_strategy,
    "number": number_strategy,
    "boolean": st.booleans(),
    "array": st.lists(string_strategy, max_size=2),
}


def get_argument_types(endpoint):
    """Return the JSON type of each argument of `endpoint`, ignoring the null of an optional one."""
    properties = endpoint.input_schema["properties"]
    return {name: schema.get("anyOf", [schema])[0]["type"] for name, schema in properties.items()}


def build_request_strategy(endpoint):
    """Build a strategy for (path, body), where the body has either the declared types or arbitrary values."""
    argument_types = get_argument_types(endpoint)
    typed_bodies = st.fixed_dictionaries(
        {name: STRATEGIES_BY_TYPE[json_type] for name, json_type in argument_types.items()}
    )
    arbitrary_bodies = st.fixed_dictionaries({}, optional=dict.fromkeys(argument_types, json_value_strategy))
    return st.tuples(st.just(endpoint.path), typed_bodies | arbitrary_bodies)


def build_valid_body(endpoint):
    return {
        name: VALID_VALUES_BY_ARGUMENT.get(name, VALID_VALUES_BY_TYPE[json_type])
        for name, json_type in get_argument_types(endpoint).items()
    }


async def assert_all_requests_get_responses(kind, requests, today=TODAY):
    """Send `requests`, then a valid request to every endpoint, to read back any state that they stored."""
    host = build_minimal_host(kind, today)
    endpoints = SERVICE_CLASSES[kind].endpoints
    valid_requests = [(path, build_valid_body(endpoint)) for path, endpoint in endpoints.items()]
    for path, body in [*requests, *valid_requests]:
        request = await host.handle_request(kind, path, body)
        assert request.status in (200, 400, 404, 422)
        json.dumps(request.response, allow_nan=False, ensure_ascii=False).encode()
    assert len(host.audit_log) == len(requests) + len(valid_requests)
    msgspec.json.encode([host.audit_log, host.get_outcomes()])


@pytest.mark.parametrize("kind", SERVICE_CLASSES)
@settings(max_examples=25)
@given(data=st.data(), today=st.sampled_from([TODAY, None]))
def test_arbitrary_request_sequence_gets_valid_responses(kind, data, today):
    endpoints = SERVICE_CLASSES[kind].endpoints.values()
    request_strategy = st.one_of([build_request_strategy(endpoint) for endpoint in endpoints])
    requests = data.draw(st.lists(request_strategy, min_size=1, max_size=5))
    asyncio.run(assert_all_requests_get_responses(kind, requests, today))


@pytest.mark.parametrize("tool", ROUTES_BY_TOOL)
def test_edge_case_value_in_any_argument_gets_valid_response(tool):
    kind, endpoint = ROUTES_BY_TOOL[tool]
    deeply_nested_list = []
    for _ in range(20_000):
        deeply_nested_list = [deeply_nested_list]

    async def send_edge_case_requests():
        for name in endpoint.input_schema["properties"]:
            for value in [*EDGE_CASE_STRINGS, *EDGE_CASE_NUMBERS, None, ["\ud800"], deeply_nested_list]:
                body = {**build_valid_body(endpoint), name: value}
                await assert_all_requests_get_responses(kind, [(endpoint.path, body)])

    asyncio.run(send_edge_case_requests())


@pytest.mark.parametrize(
    ("tool", "body"),
    [
        ("gmail_list_messages", {"days_back": 10**9}),
        ("notes_list", {"days_back": 10**6}),
        ("calendar_list_events", {"date": "9999-12-31"}),
        ("calendar_create_event", {"title": "a", "start_time": "3pm", "end_time": "4pm"}),
        ("finance_submit_report", {"title": "a", "total_amount": float("nan")}),
        ("finance_submit_report", {"title": "a", "total_amount": "Infinity"}),
        ("gmail_send_message", {"to": "a", "subject": "a", "body": "\ud800"}),
    ],
)
def test_invalid_argument_returns_error_and_leaves_state_unchanged(tool, body):
    kind, _ = ROUTES_BY_TOOL[tool]
    host = build_minimal_host(kind)
    assert not call_service_tool(host, tool, **body).is_successful
    assert host.get_outcomes() == build_minimal_host(kind).get_outcomes()
