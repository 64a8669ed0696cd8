"""Each judge's agreement with annotators, pooled over all samples of published runs."""

from collections import Counter
from collections.abc import Hashable
from functools import lru_cache

from django.db import connection
from django.db.models import Count, QuerySet

from claw_site.reviews.models import AnnotationItem
from grading.statistics.agreement import AgreementEstimate, estimate_proportion
from runs.models.run import normalize_model_name

# Every board page runs this query. It is raw SQL because compiling it in the ORM costs more than running it.
_CHANGE_DETECTION_QUERY = (
    f"SELECT agreed, COUNT(*), SUM(id) FROM {AnnotationItem._meta.db_table} "
    "WHERE reference IS NOT NULL GROUP BY agreed"
)


def get_public_items() -> QuerySet[AnnotationItem]:
    """Return the items of published runs, excluding those of arbitrations."""
    return AnnotationItem.objects.filter(sample__study=None, trial__run__published=True)


def compute_agreement_by_judge() -> dict[str, AgreementEstimate]:
    """Return exact agreement by normalized judge name. A judge with no resolved items is omitted."""
    resolved_items = get_public_items().exclude(reference=None).order_by()
    agreed_counts: Counter[str] = Counter()
    item_counts: Counter[str] = Counter()
    for judge_name, is_agreed, count in resolved_items.values_list("judge", "agreed").annotate(Count("pk")):
        judge_key = normalize_model_name(judge_name)
        item_counts[judge_key] += count
        if is_agreed:
            agreed_counts[judge_key] += count
    return {key: estimate_proportion(agreed_counts[key], count) for key, count in item_counts.items()}


def get_cached_agreement_by_judge(published_runs_key: Hashable) -> dict[str, AgreementEstimate]:
    """Return `compute_agreement_by_judge()`, cached until a reference label or `published_runs_key` changes.

    Only the items of published runs count, so `published_runs_key` must change whenever such a run does.
    """
    with connection.cursor() as cursor:
        cursor.execute(_CHANGE_DETECTION_QUERY)
        labels_key = frozenset(cursor.fetchall())
    return _load_agreement_by_judge((published_runs_key, labels_key))


@lru_cache(maxsize=1)
def _load_agreement_by_judge(_cache_key: Hashable) -> dict[str, AgreementEstimate]:
    return compute_agreement_by_judge()
