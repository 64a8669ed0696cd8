"""Serve the scripted agents, judge and user as an endpoint, to test a run without a model."""

import asyncio
from argparse import Namespace
from contextlib import suppress

from django.core.management.base import CommandParser
from django.db.models import F

from claw_site.management import base
from runs.errors import OperationError
from runs.scripted.script_registry import (
    SCRIPTED_AGENT_MODELS,
    SCRIPTED_JUDGE_MODEL,
    SCRIPTED_USER_MODEL,
    ScriptRegistry,
)
from runs.scripted.server import start_scripted_server
from tasks_app.models import SuiteTask


class Command(base.ClawboardCommand):
    def add_command_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--port", type=int, default=0, help="the port on 127.0.0.1 (default: any free port)"
        )

    def run_command(self, options: Namespace) -> None:
        current_suite_tasks = SuiteTask.objects.filter(suite_version=F("task__suite__current"))
        script_registry = ScriptRegistry(current_suite_tasks.select_related("task_version"))
        try:
            with suppress(KeyboardInterrupt):
                asyncio.run(self._serve_scripts(script_registry, options.port))
        except (OSError, OverflowError) as error:
            raise OperationError(f"Cannot listen on port {options.port}: {error}") from None

    async def _serve_scripts(self, script_registry: ScriptRegistry, port: int) -> None:
        """Print the server's URL, and serve requests until the task is cancelled."""
        async with start_scripted_server(script_registry, port) as base_url:
            self.stdout.write(f"Serving the scripted models at {base_url}")
            self.stdout.write(
                f"Agents: {', '.join(SCRIPTED_AGENT_MODELS)}. To launch a run from another terminal:"
            )
            self.stdout.write(
                f"  clawboard run --model {SCRIPTED_AGENT_MODELS[0]} --base-url {base_url} "
                f"--judge-model {SCRIPTED_JUDGE_MODEL} --user-model {SCRIPTED_USER_MODEL}"
            )
            self.stdout.flush()
            await asyncio.Event().wait()
