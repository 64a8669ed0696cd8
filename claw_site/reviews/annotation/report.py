"""The agreement metrics and the label export of a sample.

Judge agreement uses only resolved items, so that it discloses no verdict that annotators have yet to label.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.db.models import QuerySet

from claw_site.reviews.models import AnnotationItem, Label, Sample
from grading.statistics.agreement import (
    AgreementEstimate,
    JudgeAgreement,
    compute_agreement,
    compute_krippendorff_alpha,
    estimate_proportion,
)
from runs.models.run import normalize_model_name
from tasks_app.groups import GROUP_LABELS

LABEL_CSV_COLUMNS = (
    "item",
    "model",
    "task",
    "trial",
    "group",
    "rubric_item",
    "judge",
    "judge_score",
    "study_judge_score",
    "person",
    "role",
    "label",
    "note",
    "date",
    "reference",
)


class ResolvedItem(NamedTuple):
    """The fields that the report needs from an item whose labels have resolved to `reference_score`."""

    reference_score: float
    judge_score: float
    judge_name: str
    task_group: str
    task_key: str
    title: str


GroupKeyFunction = Callable[[ResolvedItem], str]


@dataclass(frozen=True)
class InterAnnotatorAgreement:
    """The agreement among annotators, excluding adjudicators."""

    unanimous_rate: AgreementEstimate
    krippendorff_alpha: AgreementEstimate


def load_resolved_items(items: QuerySet[AnnotationItem]) -> list[ResolvedItem]:
    """Load those of `items` that are resolved. Judge names that normalize equally are given one spelling."""
    columns = ("reference", "score", "judge", "trial__task__group", "trial__task__key", "title")
    rows = items.exclude(reference=None).order_by().values_list(*columns)
    resolved_items = [ResolvedItem._make(row) for row in rows]
    judge_names = sorted({item.judge_name for item in resolved_items})
    spelling_by_key = {normalize_model_name(name): name for name in judge_names}
    return [
        item._replace(judge_name=spelling_by_key[normalize_model_name(item.judge_name)])
        for item in resolved_items
    ]


def compute_judge_agreement(items: list[ResolvedItem]) -> JudgeAgreement:
    """Compare the judge's scores with the reference scores of `items`."""
    return compute_agreement((item.reference_score, item.judge_score) for item in items)


def group_items(items: list[ResolvedItem], get_key: GroupKeyFunction) -> list[tuple[str, list[ResolvedItem]]]:
    """Group `items` by `get_key`. Return (key, items) pairs, largest group first and then by key."""
    items_by_key = defaultdict(list)
    for item in items:
        items_by_key[get_key(item)].append(item)
    sorted_keys = sorted(items_by_key, key=lambda key: (-len(items_by_key[key]), key))
    return [(key, items_by_key[key]) for key in sorted_keys]


def compute_agreement_by_key(
    items: list[ResolvedItem], get_key: GroupKeyFunction
) -> list[tuple[str, JudgeAgreement]]:
    """Return the key and the judge agreement of each group, in the order of `group_items`."""
    return [(key, compute_judge_agreement(group)) for key, group in group_items(items, get_key)]


def get_judge_name(item: ResolvedItem) -> str:
    return item.judge_name


def get_task_group_label(item: ResolvedItem) -> str:
    return GROUP_LABELS.get(item.task_group, "No group")


def format_rubric_item_label(item: ResolvedItem) -> str:
    return f"{item.task_key}: {item.title}"


def compute_inter_annotator_agreement(sample: Sample) -> InterAnnotatorAgreement:
    """Compute the agreement on the items of `sample` that at least two annotators have labeled."""
    scores_by_item_id = defaultdict(list)
    labels = Label.objects.filter(item__sample=sample, final=False).order_by()
    for item_id, score in labels.values_list("item", "score"):
        if score is not None:
            scores_by_item_id[item_id].append(score)
    score_lists = [scores for scores in scores_by_item_id.values() if len(scores) > 1]
    unanimous_count = sum(len(set(scores)) == 1 for scores in score_lists)
    return InterAnnotatorAgreement(
        unanimous_rate=estimate_proportion(unanimous_count, len(score_lists)),
        krippendorff_alpha=compute_krippendorff_alpha(score_lists),
    )


def iter_label_csv_rows(sample: Sample) -> Iterator[list[Any]]:
    """Yield the values of LABEL_CSV_COLUMNS for each label and skip in `sample`."""
    labels = Label.objects.filter(item__sample=sample).order_by("item__position", "id")
    for label in labels.select_related("person", "item__trial__task", "item__trial__run").iterator():
        item = label.item
        trial = item.trial
        yield [
            item.position,
            trial.run.name,
            trial.task.key,
            trial.pk,
            trial.task.group,
            item.key,
            item.judge,
            item.score,
            item.study_judge_score,
            label.person.username,
            _get_label_role(label),
            label.score,
            label.note,
            label.created_at.isoformat(timespec="seconds"),
            item.reference,
        ]


def _get_label_role(label: Label) -> str:
    if label.score is None:
        return "skipped"
    return "adjudicator" if label.final else "annotator"
