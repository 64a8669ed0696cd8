"""The alerts that a run's imports have stored, without those that a later change has resolved."""

import re
from typing import Any

from runs.models import Run, RunLogEntry, Trial
from runs.submissions.files.secret_scan import SECRET_ALERT_KIND, scan_for_secrets
from tasks_app import blobs

Alert = dict[str, Any]
# The alert about a declared error rate that differs from the run's, as this version and 0.1.0 store it.
_RATE_ALERT_PATTERN = re.compile(
    r"(The upload declares an error rate .* remains|The run keeps its error rate of) \S+"
)


def load_current_alerts(run: Run) -> list[Alert]:
    """Return the items of `ImportBatch.alerts` that still apply to `run`."""
    alerts = []
    for batch_alerts, declared_rate in run.import_batches.values_list("alerts", "upload__error_rate"):
        is_rate_corrected = declared_rate == run.error_rate
        alerts += [alert for alert in batch_alerts if not (is_rate_corrected and _is_rate_alert(alert))]
    return _remove_purged_secrets(run, _remove_provided_traces(run, alerts))


def _is_rate_alert(alert: Alert) -> bool:
    return alert["kind"] == "changed" and bool(_RATE_ALERT_PATTERN.fullmatch(alert.get("text", "")))


def _remove_provided_traces(run: Run, alerts: list[Alert]) -> list[Alert]:
    """Remove the alerts about missing traces that a later upload has provided."""
    if all(alert["kind"] != "absent" for alert in alerts):
        return alerts
    trial_ids_without_evidence = set(run.trials.filter(evidence_digest="").values_list("pk", flat=True))
    return [
        alert
        for alert in alerts
        if alert["kind"] != "absent" or alert.get("trial") in trial_ids_without_evidence
    ]


def _remove_purged_secrets(run: Run, alerts: list[Alert]) -> list[Alert]:
    """Remove the alerts about API keys in trials whose evidence has been purged of every key."""
    trial_ids = {
        alert["trial"] for alert in alerts if alert["kind"] == SECRET_ALERT_KIND and "trial" in alert
    }
    if not trial_ids or not run.log_entries.filter(verb=RunLogEntry.Verb.SECRET_PURGED).exists():
        return alerts
    trials = run.trials.filter(pk__in=trial_ids).exclude(evidence_digest="")
    purged_ids = {trial.pk for trial in trials.iterator() if _is_purged(trial)}
    return [
        alert
        for alert in alerts
        if alert["kind"] != SECRET_ALERT_KIND or alert.get("trial") not in purged_ids
    ]


def _is_purged(trial: Trial) -> bool:
    """Return whether the evidence of `trial`, and each file that it refers to, is free of keys."""
    evidence = blobs.get(trial.evidence_digest)
    if scan_for_secrets(evidence) or scan_for_secrets(trial.error.encode()):
        return False
    return not any(scan_for_secrets(blobs.get_or_empty(digest)) for digest in blobs.find_digests(evidence))
