"""A trial with one mock mail tool and no sandbox, run against fake model servers."""

import asyncio

from mock_services.host import ServiceSetup
from tasks_app.spec import ServiceTool, SimulatedUserSpec, TaskLimits, TaskSpec
from tests.runs.harness.sandbox.trials import run_agent_trial

LIST_MAIL_TOOL = ServiceTool("list_mail", "Lists mail.", {"type": "object"}, "gmail", "/gmail/messages")
DEFAULT_LIMITS = TaskLimits()


def run_mail_trial(agent_server, user_server=None, limits=DEFAULT_LIMITS, **endpoint_options):
    """Run the trial and return its evidence. With `user_server`, the task has a simulated user."""
    spec = TaskSpec(
        "t",
        "Go.",
        services=[ServiceSetup("gmail", "gmail")],
        tools=[LIST_MAIL_TOOL],
        limits=limits,
        user=SimulatedUserSpec("Has 3 cats.", rounds=3) if user_server else None,
    )
    agent_endpoint = agent_server.build_endpoint(**endpoint_options)
    user_endpoint = user_server.build_endpoint() if user_server else None
    return asyncio.run(run_agent_trial(spec, agent_endpoint, user_endpoint))
