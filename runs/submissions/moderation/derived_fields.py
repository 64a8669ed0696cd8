"""The data derived from an uploaded run's trials and details: costs, task results and the unranked reason."""

from collections import Counter

from django.db.models import F

from runs.models import Provenance, Run, UnrankedReason
from runs.results import task_results
from tasks_app.official_ids import parse_official_task_id

_TOKENS_PER_PRICE_UNIT = 1e6


def refresh_derived_fields(run: Run) -> None:
    """Recompute the trial costs, task results and unranked reason of `run`.

    Call in the transaction that changed the run. A local run is skipped, because its execution records these.
    """
    if run.provenance == Provenance.LOCAL_RUN:
        return
    _update_trial_costs(run)
    task_results.refresh_task_results(run)
    _update_unranked_reason(run)


def _update_trial_costs(run: Run) -> None:
    """Apply the run's prices to the trials whose evidence records no cost. Without both prices, clear the cost."""
    cost = None
    if run.input_price is not None and run.output_price is not None:
        priced_tokens = F("input_tokens") * run.input_price + F("output_tokens") * run.output_price
        cost = priced_tokens / _TOKENS_PER_PRICE_UNIT
    run.trials.filter(usage__agent__cost__isnull=True).update(cost=cost)


def _update_unranked_reason(run: Run) -> None:
    """Store the detected reason. OTHER is never replaced, and PARTLY_REGRADED only by another reason."""
    if run.unranked_reason == UnrankedReason.OTHER:
        return
    detected_reason = _detect_unranked_reason(run)
    if detected_reason or run.unranked_reason != UnrankedReason.PARTLY_REGRADED:
        run.unranked_reason = detected_reason
    Run.objects.filter(pk=run.pk).update_with_revision(unranked_reason=run.unranked_reason)


def _detect_unranked_reason(run: Run) -> str:
    """Return the UnrankedReason that the uploaded data implies, or ""."""
    if not run.error_rate and run.import_batches.filter(injected_error_count__gt=0).exists():
        return UnrankedReason.UNDECLARED_ERRORS
    if run.suite_version.is_unregistered_official and _has_duplicate_task_number(run):
        return UnrankedReason.DUPLICATE_TASK_NUMBER
    return ""


def _has_duplicate_task_number(run: Run) -> bool:
    """Return whether two task ids of `run` have the same official code, such as T002."""
    counts_by_code: Counter[str] = Counter()
    for task_key in run.results.exclude(task__group="").values_list("task__key", flat=True):
        if official_id := parse_official_task_id(task_key):
            counts_by_code[official_id.code] += 1
    return any(task_count > 1 for task_count in counts_by_code.values())
