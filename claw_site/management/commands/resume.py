"""Resume a paused, cancelled or interrupted run, and wait for the result."""

from claw_site.management.restart_command import RestartRunCommand


class Command(RestartRunCommand):
    action = "resume"
