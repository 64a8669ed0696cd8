"""The assignment of items to annotators and adjudicators, and the resolution of their labels."""

import random
from dataclasses import dataclass
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import BigIntegerField, Count, Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Cast
from django.utils import timezone

from claw_site.reviews.models import AnnotationItem, Label, Sample
from grading.statistics.agreement import SCORE_LEVELS, round_to_score_level
from runs.errors import OperationError

SCORE_LEVEL_NAMES = dict(
    zip(SCORE_LEVELS, ("Not met", "Barely met", "Half met", "Mostly met", "Met"), strict=True)
)
# A prime above the largest sample size, so that multiplying by any stride permutes the item positions.
_PERMUTATION_MODULUS = 10_007


class ScoreChoice(NamedTuple):
    shortcut_key: int
    score: float
    name: str


@dataclass(frozen=True)
class LabelingProgress:
    """One user's progress in one sample. `remaining_count` includes the skipped items."""

    labeled_count: int
    remaining_count: int
    skipped_count: int

    @property
    def total_count(self) -> int:
        return self.labeled_count + self.remaining_count


def get_score_choices(item: AnnotationItem) -> list[ScoreChoice]:
    """Return the scores that `item` accepts. A binary item uses the keys of the two ends of the full scale."""
    choices = [
        ScoreChoice(key, score, name) for key, (score, name) in enumerate(SCORE_LEVEL_NAMES.items(), start=1)
    ]
    return [choices[0], choices[-1]] if item.binary else choices


def get_visible_items() -> QuerySet[AnnotationItem]:
    """Return the items that annotators may see: those of published runs, or of samples that allow others."""
    return AnnotationItem.objects.filter(Q(trial__run__published=True) | Q(sample__unpublished=True))


def get_pending_items(user: User, *, is_adjudication: bool) -> QuerySet[AnnotationItem]:
    """Return the items that `user` can label or adjudicate, annotated with `is_skipped`.

    A user scores an item at most once, in either role.
    """
    user_labels = Label.objects.filter(item=OuterRef("pk"), person=user)
    has_scored = Exists(user_labels.exclude(score=None))
    items = get_visible_items().filter(~has_scored, reference=None, disputed=is_adjudication)
    return items.annotate(is_skipped=Exists(user_labels))


def get_next_item(sample: Sample, user: User, *, is_adjudication: bool) -> AnnotationItem | None:
    """Return the next pending item for `user`. Skipped items come last, in the order in which they were skipped.

    Each user has a different item order, so two users rarely compete to submit an item's last label.
    """
    stride = random.Random(f"{sample.seed} {user.pk}").randrange(1, _PERMUTATION_MODULUS)
    permuted_position = Cast(F("position"), BigIntegerField()) * stride % _PERMUTATION_MODULUS
    pending_items = get_pending_items(user, is_adjudication=is_adjudication).filter(sample=sample)
    unskipped_items = pending_items.filter(is_skipped=False)  # type: ignore[misc]
    if next_item := unskipped_items.order_by(permuted_position).first():
        return next_item
    skips = Label.objects.filter(person=user, item__in=pending_items.values("pk"))
    oldest_skip = skips.select_related("item").order_by("created_at").first()
    return oldest_skip.item if oldest_skip else None


def compute_labeling_progress(
    samples: list[Sample], user: User, *, is_adjudication: bool
) -> dict[int, LabelingProgress]:
    """Return the progress of `user` in each of `samples`, by sample id."""
    labels = Label.objects.filter(person=user, final=is_adjudication, item__sample__in=samples).exclude(
        score=None
    )
    labeled_counts = dict(labels.order_by().values_list("item__sample").annotate(Count("pk")))

    pending_items = get_pending_items(user, is_adjudication=is_adjudication).filter(sample__in=samples)
    pending_rows = (
        pending_items.order_by()
        .values_list("sample")
        .annotate(remaining_count=Count("pk"), skipped_count=Count("pk", filter=Q(is_skipped=True)))
    )
    pending_counts = {sample_id: (remaining, skipped) for sample_id, remaining, skipped in pending_rows}

    progress_by_sample_id = {}
    for sample in samples:
        remaining_count, skipped_count = pending_counts.get(sample.pk, (0, 0))
        labeled_count = labeled_counts.get(sample.pk, 0)
        progress_by_sample_id[sample.pk] = LabelingProgress(labeled_count, remaining_count, skipped_count)
    return progress_by_sample_id


@transaction.atomic
def save_label(
    item: AnnotationItem, user: User, score: float | None, note: str, *, is_adjudication: bool
) -> None:
    """Save the label of `user`, or a skip if `score` is None, and resolve `item` if that was its last label.

    Raises OperationError if `score` is invalid or `item` is not pending for `user`.
    """
    # The row lock prevents two concurrent submissions from both becoming the item's last label.
    list(AnnotationItem.objects.select_for_update().filter(pk=item.pk).values_list("pk"))
    if score is not None:
        _validate_score(item, score)
    _validate_item_is_pending(item, user, is_adjudication=is_adjudication)
    label_fields = {"score": score, "note": note, "final": is_adjudication, "created_at": timezone.now()}
    Label.objects.update_or_create(item=item, person=user, defaults=label_fields)
    if score is None:
        return

    scores = list(item.labels.exclude(score=None).values_list("score", flat=True))
    if is_adjudication:
        _set_reference_score(item, score)
    elif len(scores) >= item.sample.annotators:
        is_unanimous = len(set(scores)) == 1
        _set_reference_score(item, score if is_unanimous else None)


def _validate_score(item: AnnotationItem, score: float) -> None:
    allowed_scores = [choice.score for choice in get_score_choices(item)]
    if score not in allowed_scores:
        expected = ", ".join(f"{allowed_score:g}" for allowed_score in allowed_scores)
        raise OperationError(
            f"The score {score:g} is invalid for item {item.position}: expected one of {expected}."
        )


def _validate_item_is_pending(item: AnnotationItem, user: User, *, is_adjudication: bool) -> None:
    if get_pending_items(user, is_adjudication=is_adjudication).filter(pk=item.pk).exists():
        return
    if item.labels.filter(person=user).exclude(score=None).exists():
        raise OperationError(f"You have already labeled item {item.position}, and a label cannot be changed.")
    raise OperationError(f"Other users completed item {item.position} after you opened it.")


def _set_reference_score(item: AnnotationItem, reference_score: float | None) -> None:
    """Resolve `item` to `reference_score`, or mark it as disputed if that is None."""
    AnnotationItem.objects.filter(pk=item.pk).update(
        reference=reference_score,
        disputed=reference_score is None,
        agreed=reference_score == round_to_score_level(item.score),
    )
