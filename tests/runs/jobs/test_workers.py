"""The reporting of API keys that no worker has."""

import pytest

from claw_site.management.run_monitor import wait_for_runs
from runs.launching.launch import LaunchRequest, launch_run
from runs.llm.endpoint import Endpoint
from runs.run_config import RunConfig


@pytest.mark.parametrize(
    ("judge_key_variable", "expected_cause"),
    [
        ("", "A_API_KEY is not set in the environment."),
        ("B_API_KEY", "A_API_KEY and B_API_KEY are not set in the environment."),
    ],
)
def test_command_pauses_a_run_and_names_its_missing_api_keys(
    suite, fake_model, judge_key_variable, expected_cause
):
    base_url = fake_model().url
    config = RunConfig(Endpoint("m", base_url, "A_API_KEY"), Endpoint("j", base_url, judge_key_variable))
    run = launch_run(LaunchRequest(config=config, suite="sample", tasks=["draft-not-send"]))
    wait_for_runs([run])
    run.refresh_from_db()
    assert (run.state, run.cause) == ("paused", expected_cause)
