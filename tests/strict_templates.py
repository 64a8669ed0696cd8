"""A pytest plugin that fails a test if a project template reads an unknown variable or attribute.

`string_if_invalid` does not apply to `if`, `for` or filter arguments, so this wraps the lookup itself.
Failures are collected and reported at teardown, because Django suppresses exceptions in those tags and
live_server renders in other threads. A lookup on None is allowed.
"""

import inspect
from pathlib import Path

import pytest
from django.template.base import Node, Variable, VariableDoesNotExist

TEMPLATE_DIRECTORY = Path(__file__).parent.parent / "templates"
# Optional include parameters and optional keys of stored JSON or a query string, by template.
OPTIONAL_VARIABLES = {
    "leaderboard/parts/navigation_links.html": {"prefix_text"},
    "reviews/viewer/review_panel.html": {"queue_filters.state"},
    "reviews/run_search.html": {"request.GET.after"},
    "viewer/conditions.html": {
        "usage.calls",
        "usage.cost",
        "usage.input_tokens",
        "usage.output_tokens",
        "usage.partial",
    },
    "viewer/channel_section.html": {"evidence.notes.audit_conflicts"},
    "viewer/step_card.html": {"item.extra.withheld"},
}


def find_rendering_node():
    """Returns the innermost node on the call stack. The context only names the outermost template."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not Node.render_annotated.__code__:
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None


def describe_failure(variable, error):
    """Returns None if the failed lookup is allowed, or is not in a project template."""
    node = find_rendering_node()
    if node is None or not Path(node.origin.name).is_relative_to(TEMPLATE_DIRECTORY):
        return None
    if isinstance(error, VariableDoesNotExist):
        key, container = error.params
        if container is None or variable.var in OPTIONAL_VARIABLES.get(node.origin.template_name, ()):
            return None
        reason = f"{type(container).__name__} has no {key!r}"
    else:
        reason = repr(error)
    return f"{node.origin.template_name}:{node.token.lineno}: {variable.var}: {reason}"


@pytest.fixture(scope="session", autouse=True)
def failed_template_lookups():
    """The set of failure messages since the previous test's teardown."""
    failures = set()
    resolve_lookup = Variable._resolve_lookup

    def resolve_variable_and_record_failure(variable, context):
        try:
            return resolve_lookup(variable, context)
        # An AttributeError comes from inside a property or method. The operators of `if` suppress it.
        except (VariableDoesNotExist, AttributeError) as error:
            # Django renders 500.html with an empty context.
            if getattr(context, "template_name", "") != "500.html" and (
                message := describe_failure(variable, error)
            ):
                failures.add(message)
            raise

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Variable, "_resolve_lookup", resolve_variable_and_record_failure)
        yield failures


def report_and_clear_failed_lookups(failures):
    messages = sorted(failures)
    failures.clear()
    if messages:
        pytest.fail("\n".join(["Unknown template variables:", *messages]), pytrace=False)


@pytest.fixture(autouse=True)
def check_template_lookups(failed_template_lookups):
    yield
    report_and_clear_failed_lookups(failed_template_lookups)
