"""Records the token usage and cost of a run's model clients on the run."""

import msgspec
from django.db import transaction

from grading.evidence.schema import Usage
from runs.jobs.storage_retry import run_with_storage_retry
from runs.llm.budget import Budget
from runs.models import Run


async def flush_usage(run: Run, budget: Budget) -> None:
    """Add `budget.pending_usage` to `run.spending`, then reload the total cost and spending cap into `budget`.

    The reloaded cost includes what other workers have spent.
    """
    usage_by_role = budget.pending_usage
    budget.pending_usage = {}
    # The cost must keep counting towards the cap while the write is in progress.
    budget.recorded_cost += sum(usage.cost or 0 for usage in usage_by_role.values())
    budget.recorded_cost, budget.spending_cap = await run_with_storage_retry(
        _add_run_usage, run.pk, usage_by_role
    )


@transaction.atomic
def _add_run_usage(run_id: int, usage_by_role: dict[str, Usage]) -> tuple[float, float | None]:
    """Add the usage to the run, and return its total cost and spending cap. A deleted run has neither."""
    run = Run.objects.select_for_update().only("spending", "spending_cap").filter(pk=run_id).first()
    if run is None:
        return 0, None
    if usage_by_role:
        stored_usage_by_role = run.usage_by_role
        for role, usage in usage_by_role.items():
            run.spending[role] = msgspec.to_builtins(stored_usage_by_role.get(role, Usage()) + usage)
        run.save(update_fields=["spending"])
    return run.total_cost, run.spending_cap
