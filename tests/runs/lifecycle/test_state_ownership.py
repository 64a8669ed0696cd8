"""Only `runs.lifecycle` updates the state of a run or trial, or a trial's lease.

The scan has no type information. It reports every update of a column with a guarded name, unless the statement
names another model that has such a column.
"""

import ast
import re

import pytest

from tests.support.environment import PROJECT_ROOT

SCANNED_PACKAGES = ("runs", "claw_site", "tasks_app")
OWNER_PATHS = {
    "runs/lifecycle/run_states.py",
    "runs/lifecycle/regrade_states.py",
    "runs/lifecycle/trial_states.py",
    "runs/jobs/leases.py",
}
GUARDED_COLUMNS = {"state", "lease_owner", "lease_expires_at", "is_suspended"}
UPDATE_METHODS = {
    "update",
    "aupdate",
    "update_with_revision",
    "update_or_create",
    "bulk_update",
    "save",
    "asave",
}
LEASE_FUNCTIONS = {"acquire_leases", "renew_leases", "release_leases"}
OTHER_MODEL_PATTERN = re.compile(r"upload|stud(y|ies)|review", re.IGNORECASE)
GUARDED_MODEL_PATTERN = re.compile(r"RunState|TrialState|\bTrial\b|\btrials?\b")
SQL_UPDATE_PATTERN = re.compile(r"\bUPDATE\s+\"?runs_(run|trial)\b", re.IGNORECASE)


def get_terminal_name(node):
    return getattr(node, "attr", None) or getattr(node, "id", None)


def get_constant_values(node):
    return {child.value for child in ast.walk(node) if isinstance(child, ast.Constant)}


def get_written_columns(call, scope):
    """Return the column names that `call` may write. If they are not literal, search all of `scope`."""
    columns = {keyword.arg for keyword in call.keywords}
    for keyword in call.keywords:
        lists_columns = keyword.arg in ("update_fields", "fields", "defaults")
        if lists_columns and isinstance(keyword.value, ast.List | ast.Tuple | ast.Dict):
            columns |= get_constant_values(keyword.value)
        elif lists_columns or keyword.arg is None:
            columns |= get_constant_values(scope)
    if get_terminal_name(call.func) == "bulk_update":
        columns |= get_constant_values(call)
    return columns


def is_guarded_write(node, scope):
    if isinstance(node, ast.Call):
        # A method can also be an argument, as in `run_with_storage_retry(runs.update, state=...)`.
        callable_names = {get_terminal_name(child) for child in (node.func, *node.args)}
        if callable_names & LEASE_FUNCTIONS:
            return True
        if "setattr" in callable_names:
            return bool(get_constant_values(node) & GUARDED_COLUMNS)
        return bool(callable_names & UPDATE_METHODS and get_written_columns(node, scope) & GUARDED_COLUMNS)
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return any(
            isinstance(target, ast.Attribute)
            and isinstance(target.ctx, ast.Store)
            and target.attr in GUARDED_COLUMNS
            and get_terminal_name(target.value) != "self"
            for target in ast.walk(node)
        )
    return isinstance(node, ast.Constant) and bool(SQL_UPDATE_PATTERN.search(str(node.value)))


def is_write_to_other_model(node, scope):
    """Return whether `node` names no run state or trial, and it or its function names another model."""
    if GUARDED_MODEL_PATTERN.search(ast.unparse(node)):
        return False
    return bool(OTHER_MODEL_PATTERN.search(ast.unparse(scope)))


def find_guarded_writes(source):
    """Return the numbers of the lines of `source` that update a guarded column."""
    line_numbers = set()
    for scope in ast.parse(source).body:
        for node in ast.walk(scope):
            if is_guarded_write(node, scope) and not is_write_to_other_model(node, scope):
                line_numbers.add(node.lineno)
    return sorted(line_numbers)


def test_no_other_module_updates_state_or_trial_leases():
    paths = [path for package in SCANNED_PACKAGES for path in (PROJECT_ROOT / package).rglob("*.py")]
    locations = []
    for path in paths:
        relative_path = path.relative_to(PROJECT_ROOT).as_posix()
        if relative_path not in OWNER_PATHS and path.parent.name != "migrations":
            source = path.read_text(encoding="utf-8")
            locations += [f"{relative_path}:{line_number}" for line_number in find_guarded_writes(source)]
    assert locations == [], "add a transition to runs/lifecycle, and call it from these lines"


@pytest.mark.parametrize("owner_path", sorted(OWNER_PATHS))
def test_scan_detects_the_updates_in_the_owning_modules(owner_path):
    assert find_guarded_writes((PROJECT_ROOT / owner_path).read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "source",
    [
        "Run.objects.filter(pk=1).update_with_revision(state=RunState.PAUSED)",
        "rows.update(state='graded')",
        "rows.aupdate(lease_owner='')",
        "rows.update(is_suspended=True)",
        "run_with_storage_retry(rows.update_with_revision, state=state)",
        "def change(rows):\n    changes = {'state': 'running'}\n    rows.update(**changes)",
        "run.state = 'paused'",
        "trial.score, trial.lease_expires_at = None, None",
        "setattr(run, 'state', 'paused')",
        "run.save(update_fields=['state'])",
        "def save(row):\n    columns = {'lease_owner': ''}\n    row.save(update_fields=list(columns))",
        "Trial.objects.bulk_update(rows, ['state'])",
        "leases.release_leases(run.trials.all())",
        "def discard(upload):\n    upload.run.trials.update(state='unscored')",
        "cursor.execute('UPDATE runs_trial SET state = %s', ['graded'])",
    ],
)
def test_scan_detects_an_update(source):
    assert find_guarded_writes(source)


@pytest.mark.parametrize(
    "source",
    [
        "Run.objects.create(state=RunState.CHECKING_ENDPOINTS)",
        "run.trials.filter(state='graded').update(cost=None)",
        "rows.update(state=UploadState.FAILED)",
        "leases.release_leases(Study.objects.all())",
    ],
)
def test_scan_allows_creation_filtering_and_other_models(source):
    assert not find_guarded_writes(source)
