"""The rule for making an upload public: its check has finished, and each of its alarms is accepted."""

from collections import Counter

from runs.errors import OperationError
from runs.models import AlarmAcceptance, Provenance, Run
from runs.submissions.files.secret_scan import SECRET_ALERT_KIND
from runs.submissions.moderation.report import (
    RECOMPUTATION_ALARM_KINDS,
    SECTION_TITLES,
    build_report_sections,
)


def count_alarms(run: Run) -> Counter[str]:
    """Return the number of alarms of each kind in the import report of `run`. A local run has none."""
    if run.provenance == Provenance.LOCAL_RUN:
        return Counter()
    sections = build_report_sections(run)
    return Counter({section.kind: section.entry_count for section in sections if section.is_alarm})


def validate_check_finished(run: Run) -> None:
    """Raise OperationError if a trial of the uploaded `run` still awaits recomputation."""
    if not run.is_being_checked:
        return
    hint = "Try again when the check has finished."
    if not run.is_active:
        hint = f"The check is {run.state}: `clawboard resume {run.pk}` continues it."
    raise OperationError(f"Run {run.pk} cannot become public until its scores are checked. {hint}")


def validate_alarms_accepted(run_id: int, alarm_counts: Counter[str], acceptance: AlarmAcceptance) -> str:
    """Return the text that records `alarm_counts` in the log. Raise OperationError if one is not accepted."""
    unaccepted_counts = {
        kind: count for kind, count in alarm_counts.items() if not _is_accepted(kind, acceptance)
    }
    if unaccepted_counts:
        problem = "appears to contain API keys" if SECRET_ALERT_KIND in unaccepted_counts else "has alarms"
        raise OperationError(
            f"Run {run_id} {problem}. Not accepted: {_format_alarm_counts(unaccepted_counts)}. "
            "Read its import report, and accept the alarms (`accept_alarms`) to make it public."
        )
    return f"Accepted alarms: {_format_alarm_counts(alarm_counts)}." if alarm_counts else ""


def _is_accepted(kind: str, acceptance: AlarmAcceptance) -> bool:
    if acceptance == AlarmAcceptance.KEYS:
        return kind == SECRET_ALERT_KIND
    if acceptance == AlarmAcceptance.IMPORT:
        return kind not in RECOMPUTATION_ALARM_KINDS
    return acceptance == AlarmAcceptance.ALL


def _format_alarm_counts(alarm_counts: dict[str, int]) -> str:
    return "; ".join(f"{SECTION_TITLES[kind]} ({count:,})" for kind, count in alarm_counts.items())
