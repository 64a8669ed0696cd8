"""Create and print a user's API token, replacing any earlier one."""

from argparse import Namespace

from django.contrib.auth.models import User
from django.core.management.base import CommandParser

from claw_site.accounts.models import issue_token
from claw_site.management import base
from runs.errors import OperationError


class Command(base.ClawboardCommand):
    def add_command_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username", help="the user that the token authenticates")

    def run_command(self, options: Namespace) -> None:
        user = User.objects.filter(username=options.username).first()
        if user is None:
            raise OperationError(f"There is no user `{options.username}`.")
        if not user.is_active:
            raise OperationError(f"The account of `{user}` is deactivated.")
        self.stdout.write(issue_token(user))
