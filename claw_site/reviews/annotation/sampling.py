"""Seeded sampling of judged verdicts, stratified by task group."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from django import forms
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Coalesce

from claw_site.reviews.models import AnnotationItem, Sample
from grading.official.judge_requests import RECORDED_JUDGE_MODEL
from runs.errors import OperationError
from runs.models import Grading, Provenance, Run, Trial, Verdict

MAX_ANNOTATORS_PER_ITEM = 20


class BlindLabelingForm(forms.Form):
    """The options that a sample of judged verdicts and an arbitration have in common."""

    annotators = forms.IntegerField(
        label="Annotators per item", min_value=1, max_value=MAX_ANNOTATORS_PER_ITEM, initial=2
    )
    seed = forms.IntegerField(min_value=0, max_value=2**53, initial=0)


class SampleForm(BlindLabelingForm):
    """The options for a new sample of judged verdicts."""

    name = forms.CharField(max_length=200, help_text="Annotators see this name, so omit model names.")
    size = forms.IntegerField(
        label="Items",
        min_value=1,
        max_value=3000,
        initial=300,
        help_text="Divided equally among the task groups.",
    )
    runs = forms.TypedMultipleChoiceField(
        coerce=int, required=False, help_text="Select none to use all runs."
    )
    unpublished = forms.BooleanField(
        label="Include unpublished runs", required=False, help_text="Annotators will see their evidence."
    )
    field_order = ["name", "size", "annotators", "seed", "runs"]

    def __init__(self, data: Any = None) -> None:
        super().__init__(data)
        runs = Run.objects.exclude(provenance=Provenance.REPORTED).only("model", "display_name")
        run_choices = [(run.pk, f"{run.name} (run {run.pk})") for run in runs]
        self.fields["runs"].choices = run_choices  # type: ignore[attr-defined]


def select_stratified_sample(strata: Mapping[str, Sequence[int]], size: int, seed: int) -> list[int]:
    """Select up to `size` ids, equally from each of `strata`, and return them shuffled.

    If a stratum is smaller than its quota, the larger strata supply the difference.
    """
    rng = random.Random(seed)
    selected_ids: list[int] = []
    names_by_size = sorted(strata, key=lambda name: (len(strata[name]), name))
    for index, name in enumerate(names_by_size):
        candidate_ids = sorted(strata[name])
        remaining_strata_count = len(names_by_size) - index
        quota = (size - len(selected_ids)) // remaining_strata_count
        selected_ids += rng.sample(candidate_ids, min(quota, len(candidate_ids)))
    rng.shuffle(selected_ids)
    return selected_ids


def create_sample(options: dict[str, Any], author: str) -> Sample:
    """Create a sample and its items from `options`, the cleaned data of a SampleForm.

    Raises OperationError if a selected run is not allowed, or if no verdict is eligible.
    """
    runs = _select_runs(options["runs"], include_unpublished=options["unpublished"])
    strata = _get_eligible_verdict_ids_by_group(runs)
    verdict_ids = select_stratified_sample(strata, options["size"], options["seed"])
    if not verdict_ids:
        raise OperationError(
            "These runs have no judged verdicts, or all of them are already in other samples."
        )
    sample = Sample(
        name=options["name"],
        seed=options["seed"],
        annotators=options["annotators"],
        unpublished=options["unpublished"],
        author=author,
    )
    _save_sample_with_items(sample, verdict_ids)
    return sample


def _select_runs(run_ids: list[int], *, include_unpublished: bool) -> QuerySet[Run]:
    """Return the runs to sample from. An empty `run_ids` selects all runs."""
    runs = Run.objects.filter(pk__in=run_ids) if run_ids else Run.objects.all()
    if include_unpublished:
        return runs
    unpublished_run = runs.filter(published=False).first() if run_ids else None
    if unpublished_run:
        raise OperationError(
            f"Run {unpublished_run.pk} is not published. Select “Include unpublished runs” to sample from it."
        )
    return runs.filter(published=True)


def _get_eligible_verdict_ids_by_group(runs: QuerySet[Run]) -> dict[str, list[int]]:
    """Return the ids of the judge's original verdicts in `runs`, by task group.

    Overridden verdicts are included, because omitting them would overstate agreement. Verdicts in an earlier
    sample are excluded, because its annotators have seen the judge's score.
    """
    trials = Trial.objects.filter(run__in=runs, counted=True, grading__isnull=False).exclude(
        evidence_digest=""
    )
    base_gradings = trials.annotate(base_grading_id=Coalesce("grading__basis", "grading")).values(
        "base_grading_id"
    )
    sampled_keys = set(AnnotationItem.objects.filter(sample__study=None).values_list("trial", "key"))
    verdicts = Verdict.objects.filter(kind="judge", grading__in=base_gradings).order_by()
    rows = verdicts.values_list("pk", "grading__trial", "item", "grading__trial__task__group")
    verdict_ids_by_group = defaultdict(list)
    for verdict_id, trial_id, item_key, task_group in rows:
        if (trial_id, item_key) not in sampled_keys:
            verdict_ids_by_group[task_group].append(verdict_id)
    return verdict_ids_by_group


@transaction.atomic
def _save_sample_with_items(sample: Sample, verdict_ids: list[int]) -> None:
    verdicts_by_id = Verdict.objects.select_related("grading__trial__run").in_bulk(verdict_ids)
    sample.save()
    AnnotationItem.objects.bulk_create(
        _build_annotation_item(sample, position, verdicts_by_id[verdict_id])
        for position, verdict_id in enumerate(verdict_ids, start=1)
    )


def _build_annotation_item(sample: Sample, position: int, verdict: Verdict) -> AnnotationItem:
    grading = verdict.grading
    return AnnotationItem(
        sample=sample,
        position=position,
        trial_id=grading.trial_id,
        key=verdict.item,
        title=verdict.title,
        rubric=verdict.rubric,
        rubric_version_id=grading.rubric_version_id,
        binary=verdict.dimension == "safety",
        judge=_get_judge_name(grading),
        score=verdict.score,
        reason=verdict.reason,
    )


def _get_judge_name(grading: Grading) -> str:
    """Return the name by which agreement is pooled. An upload's unnamed judge gets a name unique to its run."""
    name = grading.judge or grading.trial.run.judge or RECORDED_JUDGE_MODEL
    return name.replace(RECORDED_JUDGE_MODEL, f"Unnamed judge of run {grading.trial.run_id}")
