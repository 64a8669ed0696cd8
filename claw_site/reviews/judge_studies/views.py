"""The pages of judge studies and arbitrations. A user who may read a run's evidence may read its studies."""

from collections.abc import Collection

from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from claw_site.reviews.annotation.sampling import MAX_ANNOTATORS_PER_ITEM, BlindLabelingForm
from claw_site.reviews.annotation.views import (
    build_sample_context,
    get_readable_sample_items,
    render_sample_agreement_report,
)
from claw_site.reviews.judge_studies.arbitration import compute_arbitration_results, create_arbitration_sample
from claw_site.reviews.judge_studies.confusion_matrix import StudyConfusionMatrix, build_confusion_matrices
from claw_site.reviews.judge_studies.creation import StudyForm, create_study
from claw_site.reviews.models import Sample, Study, StudyVerdict
from runs.errors import OperationError
from runs.jobs.workers import get_active_workers
from runs.models import Run
from runs.models.run import is_scripted_model

VERDICTS_PER_PAGE = 50


def render_study_list_page(request: HttpRequest, pk: int, form: StudyForm | None = None) -> HttpResponse:
    """List the studies of run `pk`. `form` is a rejected submission to show again with its errors."""
    run = get_object_or_404(Run.objects.filter_readable_by(request.user), pk=pk)
    context = {"run": run, "studies": run.studies.all(), "form": form or StudyForm(run)}
    return render(request, "reviews/study_list.html", context)


@require_POST
def start_study(request: HttpRequest, pk: int) -> HttpResponse:
    """Create a study of run `pk` from the posted form, for a worker to run."""
    run = get_object_or_404(Run, pk=pk)
    form = StudyForm(run, request.POST)
    if form.is_valid():
        try:
            study = create_study(run, form.judge_endpoint, request.user.get_username())
        except OperationError as error:
            form.add_error(None, str(error))
        else:
            return redirect(study)
    return render_study_list_page(request, pk, form)


def render_study_page(request: HttpRequest, pk: int) -> HttpResponse:
    """Show the progress, error rates, arbitration and disagreements of study `pk`."""
    studies = Study.objects.filter(run__in=Run.objects.filter_readable_by(request.user))
    study = get_object_or_404(studies.select_related("run"), pk=pk)
    matrices = build_confusion_matrices(study)
    sample = Sample.objects.filter(study=study).first()
    listed_ids = _list_disagreement_and_failure_ids(matrices.values())
    page = Paginator(listed_ids, VERDICTS_PER_PAGE).get_page(request.GET.get("page"))
    verdict_by_id = StudyVerdict.objects.select_related("trial__task").in_bulk(list(page))
    total_count = study.verdicts.count()
    pending_count = sum(len(matrix.pending_ids) for matrix in matrices.values())
    context = {
        "study": study,
        "is_judge_scripted": is_scripted_model(study.judge_endpoint.model),
        "confusion_matrices": matrices,
        "total_count": total_count,
        "completed_count": total_count - pending_count,
        "failed_count": sum(len(matrix.failed_ids) for matrix in matrices.values()),
        "has_eligible_worker": _has_eligible_worker(study),
        "sample": sample,
        "arbitration_results": compute_arbitration_results(sample.items.all()) if sample else None,
        "hide_verdicts": _should_hide_verdicts(request, study),
        "page": page,
        "verdicts": [verdict_by_id[verdict_id] for verdict_id in page],
        "form": BlindLabelingForm(),
    }
    return render(request, "reviews/study.html", context)


def render_study_verdict_page(request: HttpRequest, pk: int) -> HttpResponse:
    """Show study verdict `pk` with the judge's prompt and responses."""
    verdicts = StudyVerdict.objects.filter(study__run__in=Run.objects.filter_readable_by(request.user))
    verdict = get_object_or_404(verdicts.select_related("study__run", "trial__task"), pk=pk)
    if _should_hide_verdicts(request, verdict.study):
        raise Http404
    context = {"verdict": verdict, "judge_transcript": verdict.judge_transcript}
    return render(request, "reviews/study_verdict.html", context)


def render_sample_page(request: HttpRequest, pk: int) -> HttpResponse:
    """Show the arbitration results of sample `pk` if it belongs to a study, and otherwise its agreement report.

    Both kinds of sample share one URL, and the annotation package does not depend on judge studies.
    """
    sample = get_object_or_404(Sample, pk=pk)
    if sample.study_id is None:
        return render_sample_agreement_report(request, sample)
    items = get_readable_sample_items(sample, request.user)
    context = build_sample_context(sample, items) | {
        "arbitration_results": compute_arbitration_results(items)
    }
    return render(request, "reviews/sample_arbitration.html", context)


@require_POST
def apply_study_action(request: HttpRequest, pk: int) -> HttpResponse:
    """Apply the posted `action` to study `pk`: pause, resume or arbitrate."""
    study = get_object_or_404(Study, pk=pk)
    action = request.POST.get("action", "")
    author = request.user.get_username()
    try:
        if action == "pause":
            Study.objects.filter(pk=pk, finished=False).update(cause=f"{author} paused it.")
        elif action == "resume":
            _resume_study(study)
        elif action == "arbitrate":
            _open_arbitration(study, BlindLabelingForm(request.POST), author)
        else:
            raise OperationError(
                f"The action “{action:.50}” is unknown: expected pause, resume or arbitrate."
            )
    except OperationError as error:
        messages.error(request, str(error))
    return redirect(study)


@transaction.atomic
def _resume_study(study: Study) -> None:
    """Make `study` runnable, and make its failed requests pending again."""
    study.verdicts.filter(score=None).update(error="")
    Study.objects.filter(pk=study.pk).update(cause="", finished=False)


def _open_arbitration(study: Study, form: BlindLabelingForm, author: str) -> None:
    if not form.is_valid():
        raise OperationError(
            f"An arbitration requires 1 to {MAX_ANNOTATORS_PER_ITEM} annotators per item, "
            "and a non-negative integer as its seed."
        )
    create_arbitration_sample(study, form.cleaned_data["annotators"], form.cleaned_data["seed"], author)


def _list_disagreement_and_failure_ids(matrices: Collection[StudyConfusionMatrix]) -> list[int]:
    """Return the ids of all false negatives, then all false positives, then all failed requests."""
    false_negative_ids = []
    false_positive_ids = []
    failed_ids = []
    for matrix in matrices:
        false_negative_ids += matrix.false_negative_ids
        false_positive_ids += matrix.false_positive_ids
        failed_ids += matrix.failed_ids
    return false_negative_ids + false_positive_ids + failed_ids


def _has_eligible_worker(study: Study) -> bool:
    """Return whether a worker is running that has the API key, if any, of the judge of `study`."""
    key_variable = study.judge_endpoint.key_variable
    return any(not key_variable or key_variable in worker.key_variables for worker in get_active_workers())


def _should_hide_verdicts(request: HttpRequest, study: Study) -> bool:
    """Return whether `study` has an unresolved arbitration and the user is not an admin.

    A list of the disagreements would let annotators distinguish them from the controls.
    """
    unresolved_samples = Sample.objects.filter(study=study, items__reference=None, items__isnull=False)
    return not request.user.is_staff and unresolved_samples.exists()
