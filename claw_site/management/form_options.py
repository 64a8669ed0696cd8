"""Command-line options generated from a form, so that a page and a command accept the same input."""

from collections.abc import Mapping

from django import forms
from django.core.management.base import CommandParser

from claw_site.management.base import UsageError
from runs.launching.form_fields import TextListField


def add_form_options(parser: CommandParser, fields: Mapping[str, forms.Field]) -> None:
    """Add one option to `parser` for each of `fields`. The form, not argparse, validates the values."""
    for field_name, field in fields.items():
        flag = _format_option_flag(field_name)
        # argparse applies %-formatting to help texts.
        help_text = str(field.help_text).replace("%", "%%")
        if isinstance(field, forms.BooleanField):
            parser.add_argument(flag, action="store_true", help=help_text)
        elif isinstance(field, TextListField):
            parser.add_argument(flag, nargs="+", action="extend", metavar="VALUE", help=help_text)
        else:
            parser.add_argument(flag, metavar="VALUE", help=help_text)


def validate_form_options(form: forms.BaseForm) -> None:
    """Raise UsageError, with one line for each invalid option, if `form` is invalid."""
    if form.is_valid():
        return
    error_lines = []
    for field_name, field_errors in form.errors.items():
        message = " ".join(map(str, field_errors))
        if field_name in form.fields:
            message = f"{_format_option_flag(field_name)}: {message}"
        error_lines.append(message)
    raise UsageError("\n".join(error_lines))


def _format_option_flag(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")
