"""The labeling page of annotators and adjudicators, which hides the judge's verdict until a label is saved."""

from typing import Any, NamedTuple

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.html import format_html
from django.views.decorators.cache import never_cache

from claw_site.permissions import get_authenticated_user
from claw_site.reviews.annotation import labeling
from claw_site.reviews.models import AnnotationItem, Label, Sample
from grading.evidence.citations import cite_item
from grading.rubric import Rubric
from runs.errors import OperationError
from runs.models import Run
from runs.viewer.media import get_media_or_404, iter_evidence_media, serve_media
from runs.viewer.rendering.embedded import render_evidence_items

MAX_LISTED_SAMPLES = 50


class LabelForm(forms.Form):
    """A label or a skip. The cleaned `score` is None exactly when the item is skipped."""

    score = forms.FloatField(required=False)
    note = forms.CharField(required=False, max_length=5000)
    skip = forms.BooleanField(required=False)

    def clean(self) -> None:
        if self.cleaned_data.get("skip"):
            self.cleaned_data["score"] = None
        elif self.cleaned_data.get("score") is None:
            raise forms.ValidationError("Choose a label, or skip the item.")


class LabelRow(NamedTuple):
    """A submitted label as the labeling page lists it."""

    label: Label
    level_name: str
    is_by_current_user: bool


def render_sample_list_page(request: HttpRequest) -> HttpResponse:
    """List the newest samples with the user's labeling and adjudication progress."""
    user = get_authenticated_user(request)
    samples = list(Sample.objects.all()[:MAX_LISTED_SAMPLES])
    labeling_progress = labeling.compute_labeling_progress(samples, user, is_adjudication=False)
    adjudication_progress = labeling.compute_labeling_progress(samples, user, is_adjudication=True)
    rows = [(sample, labeling_progress[sample.pk], adjudication_progress[sample.pk]) for sample in samples]
    return render(request, "reviews/sample_list.html", {"rows": rows})


def redirect_to_next_item(
    request: HttpRequest, pk: int, *, is_adjudication: bool = False, after_skip: bool = False
) -> HttpResponse:
    """Redirect to the user's next item in sample `pk`, or to the sample list if there is none.

    With `after_skip`, also redirect to the list if only skipped items remain, so that skipping does not loop.
    """
    user = get_authenticated_user(request)
    sample = get_object_or_404(Sample, pk=pk)
    item = labeling.get_next_item(sample, user, is_adjudication=is_adjudication)
    if item is None:
        messages.success(request, f"You have no remaining items in “{sample.name}”.")
        return redirect("annotate")
    if after_skip and item.labels.filter(person=user).exists():
        messages.info(request, f"Only the items that you skipped remain in “{sample.name}”.")
        return redirect("annotate")
    return redirect("adjudicate-item" if is_adjudication else "label-item", item.pk)


@never_cache
def handle_labeling_request(request: HttpRequest, pk: int, *, is_adjudication: bool = False) -> HttpResponse:
    """Show item `pk` for labeling or adjudication, or save a posted label.

    An adjudicator also sees the annotators' labels. A user who has labeled the item sees all labels and the
    judge's verdict.
    """
    user = get_authenticated_user(request)
    item = _get_item_or_404(pk)
    form = LabelForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        return _handle_label_submission(request, item, form, is_adjudication=is_adjudication)

    labels = list(item.labels.all())
    user_label = next((label for label in labels if label.person_id == user.pk), None)
    has_labeled = user_label is not None and user_label.score is not None
    pending_items = labeling.get_pending_items(user, is_adjudication=is_adjudication)
    if not has_labeled and not pending_items.filter(pk=pk).exists():
        messages.info(request, f"Item {item.position} does not need your label.")
        return redirect_to_next_item(request, item.sample_id, is_adjudication=is_adjudication)

    progress = labeling.compute_labeling_progress([item.sample], user, is_adjudication=is_adjudication)
    context: dict[str, Any] = _build_blind_item_context(item, target_anchor=request.GET.get("at", "")) | {
        "is_adjudication": is_adjudication,
        "form": form,
        "note": request.POST.get("note", user_label.note if user_label else ""),
        "progress": progress[item.sample_id],
        "label_rows": [],
        "revealed_item": None,
    }
    if has_labeled or is_adjudication:
        context["label_rows"] = _build_label_rows(labels, user_label)
    if has_labeled:
        context["revealed_item"] = item
        context["trial"] = item.trial if item.trial.run.published or user.is_staff else None
    return render(request, "reviews/labeling.html", context, status=400 if form.errors else 200)


def serve_item_file(request: HttpRequest, pk: int, digest: str) -> HttpResponse:
    """Serve the file `digest` from the evidence or the rubric of item `pk`, at a URL that hides the trial."""
    item = _get_item_or_404(pk)
    rubric_files = _get_item_rubric(item).files.values()
    media = get_media_or_404(digest, iter_evidence_media(item.trial.evidence), rubric_files)
    return serve_media(request, media)


def _get_item_or_404(pk: int) -> AnnotationItem:
    items = labeling.get_visible_items().select_related("sample", "trial__run", "rubric_version")
    return get_object_or_404(items, pk=pk)


def _get_item_rubric(item: AnnotationItem) -> Rubric:
    return item.rubric_version.rubric if item.rubric_version else Rubric()


def _build_blind_item_context(item: AnnotationItem, target_anchor: str) -> dict[str, Any]:
    """Return the template context that an annotator may see before labeling `item`.

    It omits `item` itself, so that the template cannot show the judge's verdict or the model's name.
    """
    rubric = _get_item_rubric(item)
    evidence = item.trial.evidence
    replies = evidence.replies
    return {
        "sample": item.sample,
        "question": {
            "position": item.position,
            "title": item.title,
            "rubric": item.rubric,
            "reference": rubric.reference,
        },
        "score_choices": labeling.get_score_choices(item),
        "final_reply_anchor": cite_item(replies[-1]).anchor_id if replies else "",
        "evidence_html": render_evidence_items(
            evidence,
            media_url=lambda digest: reverse("item-file", args=[item.pk, digest]),
            target_anchor=target_anchor,
            redacted_terms=_get_model_names_to_redact(item.trial.run),
            references=rubric.files,
        ),
    }


def _get_model_names_to_redact(run: Run) -> list[str]:
    """Return the names of the model of `run`, longest first because one name can contain another."""
    unprefixed_name = run.model.rpartition("/")[2]
    names = {run.model, unprefixed_name, run.display_name} - {""}
    return sorted(names, key=len, reverse=True)


def _build_label_rows(labels: list[Label], user_label: Label | None) -> list[LabelRow]:
    """Return a row for each of `labels` that is not a skip."""
    return [
        LabelRow(label, labeling.SCORE_LEVEL_NAMES[label.score], is_by_current_user=label == user_label)
        for label in labels
        if label.score is not None
    ]


def _handle_label_submission(
    request: HttpRequest, item: AnnotationItem, form: LabelForm, *, is_adjudication: bool
) -> HttpResponse:
    """Save the label in the valid `form`, report the result in a message, and redirect to the next item."""
    score = form.cleaned_data["score"]
    note = form.cleaned_data["note"]
    try:
        labeling.save_label(
            item, get_authenticated_user(request), score, note, is_adjudication=is_adjudication
        )
    except OperationError as error:
        messages.warning(request, f"{error} Your note was not saved: {note}" if note else str(error))
    else:
        if score is not None:
            confirmation = format_html(
                'Item {} saved as “{}”. <a href="{}">See the other verdicts</a>',
                item.position,
                labeling.SCORE_LEVEL_NAMES[score],
                request.path,
            )
            messages.success(request, confirmation)
    return redirect_to_next_item(
        request, item.sample_id, is_adjudication=is_adjudication, after_skip=score is None
    )
