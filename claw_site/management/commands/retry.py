"""Retry a run's errored trials, and wait for the result."""

from claw_site.management.restart_command import RestartRunCommand


class Command(RestartRunCommand):
    action = "retry"
