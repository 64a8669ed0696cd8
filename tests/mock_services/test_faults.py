"""Fault injection: rates, determinism, and the effect of a fault on a request."""

import asyncio
from collections import Counter, defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mock_services.faults import FaultInjector
from tests.mock_services.samples import build_minimal_fixtures, build_service_host, call_service_tool

PATHS = ["/gmail/messages", "/gmail/messages/get", "/gmail/send"]


@pytest.mark.parametrize("rate", [0.2, 0.6])
def test_faults_occur_at_configured_rate_with_weights_from_paper(rate):
    injector = FaultInjector(rate, "seed")
    samples = [injector.sample_fault("/gmail/send") for _ in range(20_000)]
    fault_counts = Counter(fault for fault, _ in samples if fault)
    assert fault_counts.total() / len(samples) == pytest.approx(rate, abs=0.01)
    fractions = {fault: count / fault_counts.total() for fault, count in fault_counts.items()}
    assert fractions == pytest.approx({"rate_limit": 0.35, "server_error": 0.35, "delay": 0.30}, abs=0.02)
    assert all(2 <= delay_seconds <= 4 for fault, delay_seconds in samples if fault == "delay")
    assert all(delay_seconds == 0 for fault, delay_seconds in samples if fault != "delay")


def test_different_seeds_produce_different_faults():
    def sample_faults(seed):
        injector = FaultInjector(0.5, seed)
        return [injector.sample_fault("/a") for _ in range(30)]

    assert sample_faults("1") != sample_faults("2")


@given(st.permutations([(trial, path) for trial in "ab" for path in PATHS] * 4), st.text(max_size=3))
def test_faults_are_independent_of_request_order_and_concurrent_trials(shuffled_calls, seed):
    async def collect_faults(calls, *, is_concurrent):
        hosts_by_trial = {
            trial: build_service_host(
                fault_injector=FaultInjector(0.6, seed + trial, delay_scale=1e-6), gmail=[]
            )
            for trial in "ab"
        }
        coroutines = [hosts_by_trial[trial].handle_request("gmail", path, {}) for trial, path in calls]
        if is_concurrent:
            requests = await asyncio.gather(*coroutines)
        else:
            requests = [await coroutine for coroutine in coroutines]
        faults_by_call = defaultdict(list)
        for call, request in zip(calls, requests, strict=True):
            faults_by_call[call].append(request.fault)
        return faults_by_call

    sequential_faults = asyncio.run(collect_faults(sorted(shuffled_calls), is_concurrent=False))
    assert asyncio.run(collect_faults(shuffled_calls, is_concurrent=True)) == sequential_faults


def test_all_faulted_requests_are_logged_and_only_delayed_ones_take_effect():
    host = build_service_host(
        fault_injector=FaultInjector(1.0, "seed", delay_scale=1e-6), gmail=build_minimal_fixtures("gmail")
    )
    subjects = [str(number) for number in range(30)]
    for subject in subjects:
        call_service_tool(host, "gmail_send_message", to="a", subject=subject, body="")
    assert {(request.fault, request.status) for request in host.audit_log} == {
        ("rate_limit", 429),
        ("server_error", 500),
        ("delay", 200),
    }
    assert [request.body["subject"] for request in host.audit_log] == subjects
    sent_subjects = [message["subject"] for message in host.get_outcomes()["gmail"].effects["sent"]]
    assert sent_subjects == [
        request.body["subject"] for request in host.audit_log if request.fault == "delay"
    ]
