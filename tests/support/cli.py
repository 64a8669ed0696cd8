"""The `clawboard` command as a subprocess."""

import json
import os
import subprocess
import sys

from tests.support.environment import PROJECT_ROOT


class CliRunner:
    """Runs commands against one data directory. Calling it asserts that the command exits with `exit_status`."""

    def __init__(self, data_directory):
        self.data_directory = data_directory
        self.env = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}
        self.env |= {"CLAWBOARD_HOME": str(data_directory), "DJANGO_SETTINGS_MODULE": "claw_site.settings"}

    def _build_command(self, arguments):
        return [sys.executable, PROJECT_ROOT / "manage.py", *map(str, arguments)]

    def __call__(self, *arguments, exit_status=0, input=None):
        result = subprocess.run(
            self._build_command(arguments),
            env=self.env,
            input=input,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert result.returncode == exit_status, result.stderr
        return result

    def run_json(self, *arguments, exit_status=0):
        return json.loads(self(*arguments, "--json", exit_status=exit_status).stdout)

    def spawn_process(self, *arguments):
        return subprocess.Popen(
            self._build_command(arguments), env=self.env, stdout=subprocess.PIPE, text=True
        )
