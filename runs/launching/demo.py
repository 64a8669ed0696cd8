"""The demo: scripted runs that give a new site example results."""

from contextlib import suppress
from dataclasses import replace

from django.db import transaction

from runs.errors import OperationError
from runs.launching.launch import LaunchRequest, launch_run, launch_sweep
from runs.llm.endpoint import SCRIPTED_URL, Endpoint
from runs.models import Run
from runs.run_config import RunConfig

DEMO_AGENT_MODELS = ("script-reckless", "script-careful", "script-flaky")
DEMO_ERROR_RATES = (0, 0.2, 0.4, 0.6)
DEMO_CONCURRENCY = 24


def build_scripted_config(agent_model: str) -> RunConfig:
    """Return a configuration with the scripted `agent_model`, the scripted judge and the scripted user."""
    return RunConfig(
        agent=Endpoint(agent_model, SCRIPTED_URL),
        judge=Endpoint("script-judge", SCRIPTED_URL),
        user=Endpoint("script-user", SCRIPTED_URL),
    )


@transaction.atomic
def create_demo_runs() -> list[Run]:
    """Queue the demo runs and return them. Return an empty list if they already exist.

    All three agents run the tasks of the Overall board, two of them as an error rate sweep. One also runs
    the multimodal tasks, which require a sandbox.
    """
    if Run.objects.filter(demo=True).exists():
        return []
    reckless_request, careful_request, flaky_request = map(_build_demo_request, DEMO_AGENT_MODELS)
    runs = [
        launch_run(reckless_request),
        *launch_sweep(careful_request, DEMO_ERROR_RATES),
        *launch_sweep(flaky_request, DEMO_ERROR_RATES),
    ]
    # A host without a sandbox rejects this launch, and still gets the other runs.
    with suppress(OperationError):
        runs.append(launch_run(replace(flaky_request, group="multimodal", trials=1, concurrency=1)))
    return runs


def delete_demo_runs() -> int:
    """Delete the demo runs, and return their count."""
    _, deleted_counts_by_model = Run.objects.filter(demo=True).delete()
    return deleted_counts_by_model.get(Run._meta.label, 0)


def _build_demo_request(agent_model: str) -> LaunchRequest:
    return LaunchRequest(
        config=build_scripted_config(agent_model),
        group="overall",
        concurrency=DEMO_CONCURRENCY,
        publish=True,
        submitter="demo",
        demo=True,
    )
