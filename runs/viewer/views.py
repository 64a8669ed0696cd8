"""Views of the trial page, the verdict page, and the files and downloads that they link to."""

import json
from collections.abc import Iterator
from dataclasses import replace

from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.http import content_disposition_header

from grading.evidence.citations import Citation, parse_anchor_id
from grading.evidence.sanitization import sanitize_text
from grading.evidence.schema import Media
from grading.verdicts import JudgeTranscript
from runs.models import Grading, Trial, Verdict
from runs.models.run import is_scripted_model
from runs.viewer import media
from runs.viewer.evidence_index import EvidenceIndex, load_evidence_index
from runs.viewer.links import build_trial_links
from runs.viewer.page_context import build_trial_page_context
from runs.viewer.rendering.text_renderer import TextRenderer
from runs.viewer.search import iter_item_fields
from tasks_app.models import RubricVersion

MAX_TRANSCRIPT_CHARACTERS = 60_000
# Any number with this many digits fits in a signed 64-bit column.
MAX_INTEGER_DIGITS = 18


def render_trial_page(request: HttpRequest, pk: int) -> HttpResponse:
    """Render a trial with its current grading, or with the one in the `grading` parameter.

    The `step` parameter redirects to that step's anchor. A trial whose score is visible but whose evidence
    is private gets a 404 page with that explanation.
    """
    trials = _get_readable_trials(request).select_related("grading__rubric_version", "grading__basis")
    trial = trials.filter(pk=pk).first()
    if trial is None:
        get_object_or_404(Trial.objects.filter_visible_to(request.user), pk=pk)
        return render(request, "viewer/private_trial.html", status=404)
    grading = trial.grading
    selected_grading_id = _parse_integer_parameter_or_404(request, "grading")
    if selected_grading_id is not None:
        gradings = Grading.objects.select_related("rubric_version", "basis")
        grading = get_object_or_404(gradings, trial=trial, pk=selected_grading_id)
    step_number = _parse_integer_parameter_or_404(request, "step")
    if step_number is not None:
        links = build_trial_links(trial, grading_id=selected_grading_id)
        return redirect(links.build_anchor_url(Citation("trace", step_number).anchor_id))
    return render(request, "viewer/trial.html", build_trial_page_context(request, trial, grading))


def render_verdict_page(request: HttpRequest, pk: int, verdict_pk: int) -> HttpResponse:
    """Render one verdict with its rubric, all its citations and the judge transcript."""
    trial = _get_trial_or_404(request, pk)
    verdict = _get_verdict_or_404(trial, verdict_pk)
    is_earlier_grading = verdict.grading_id != trial.grading_id
    links = replace(
        build_trial_links(trial, grading_id=verdict.grading_id if is_earlier_grading else None),
        build_media_url=lambda digest: reverse("verdict-media", args=[pk, verdict_pk, digest]),
    )
    transcript = _load_judge_transcript(verdict)
    context = {
        "trial": trial,
        "verdict": verdict,
        "is_earlier_grading": is_earlier_grading,
        "links": links,
        "transcript": transcript,
        "is_scripted_judge": transcript is not None and is_scripted_model(transcript.model),
        "judge_messages": _list_judge_messages(transcript) if transcript else [],
        "renderer": TextRenderer(MAX_TRANSCRIPT_CHARACTERS),
    }
    return render(request, "viewer/verdict.html", context)


def render_item_text(request: HttpRequest, pk: int, anchor_id: str) -> HttpResponse:
    """Respond with the untruncated content of one step, request or artifact as plain text."""
    trial = _get_trial_or_404(request, pk)
    item = _load_evidence_index_or_404(trial).get_cited_item(parse_anchor_id(anchor_id))
    if item is None:
        raise Http404
    blocks = []
    for field_name, value in iter_item_fields(item):
        if value:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
            blocks.append(f"── {field_name} ──\n{text}\n")
    return HttpResponse(sanitize_text("\n".join(blocks)), content_type="text/plain; charset=utf-8")


def serve_trial_media(request: HttpRequest, pk: int, digest: str) -> HttpResponse:
    """Serve a file of the trial's evidence, or a reference image or video of its rubrics."""
    trial = _get_trial_or_404(request, pk)
    evidence_media = media.iter_evidence_media(_load_evidence_index_or_404(trial).evidence)
    file = media.get_media_or_404(digest, evidence_media, _iter_reference_media(trial))
    return media.serve_media(request, file)


def serve_transcript_media(request: HttpRequest, pk: int, verdict_pk: int, digest: str) -> HttpResponse:
    """Serve a file that was sent to the judge of a verdict."""
    verdict = _get_verdict_or_404(_get_trial_or_404(request, pk), verdict_pk)
    transcript = _load_judge_transcript(verdict)
    if transcript is None:
        raise Http404
    file = media.get_media_or_404(digest, media.iter_transcript_media(transcript))
    return media.serve_media(request, file)


def download_evidence(request: HttpRequest, pk: int) -> HttpResponse:
    trial = _get_trial_or_404(request, pk)
    return _build_json_download_response(trial.evidence_digest, f"trial-{pk}-evidence.json")


def download_judge_transcript(request: HttpRequest, pk: int, verdict_pk: int) -> HttpResponse:
    verdict = _get_verdict_or_404(_get_trial_or_404(request, pk), verdict_pk)
    return _build_json_download_response(verdict.exchange_digest, f"trial-{pk}-judge-{verdict_pk}.json")


def _get_readable_trials(request: HttpRequest) -> QuerySet[Trial]:
    return Trial.objects.filter_readable_by(request.user).select_related("task", "run__suite_version__suite")


def _get_trial_or_404(request: HttpRequest, pk: int) -> Trial:
    return get_object_or_404(_get_readable_trials(request), pk=pk)


def _get_verdict_or_404(trial: Trial, verdict_pk: int) -> Verdict:
    return get_object_or_404(Verdict.objects.select_related("grading"), grading__trial=trial, pk=verdict_pk)


def _load_evidence_index_or_404(trial: Trial) -> EvidenceIndex:
    try:
        return load_evidence_index(trial)
    except FileNotFoundError:
        raise Http404 from None


def _load_judge_transcript(verdict: Verdict) -> JudgeTranscript | None:
    """Return the transcript, or None if `verdict` has none or its blob is missing from storage."""
    try:
        return verdict.exchange
    except FileNotFoundError:
        return None


def _list_judge_messages(transcript: JudgeTranscript) -> list[tuple[str, list[object]]]:
    """Return the role and content parts of each message that was sent to the judge."""
    return [
        (message.get("role", ""), list(media.iter_message_parts(message.get("content"))))
        for message in transcript.messages
    ]


def _parse_integer_parameter_or_404(request: HttpRequest, name: str) -> int | None:
    """Parse the query parameter `name` as a non-negative integer. Return None if it is absent or empty."""
    raw_value = request.GET.get(name)
    if not raw_value:
        return None
    if not (raw_value.isascii() and raw_value.isdigit() and len(raw_value) <= MAX_INTEGER_DIGITS):
        raise Http404
    return int(raw_value)


def _iter_reference_media(trial: Trial) -> Iterator[Media]:
    for version in RubricVersion.objects.filter(grading__trial=trial).distinct():
        for file in version.rubric.files.values():
            if media.get_display_format(file) in media.COMPARABLE_FORMATS:
                yield file


def _build_json_download_response(digest: str, filename: str) -> HttpResponse:
    """Respond with the stored bytes unchanged, so that their SHA-256 can be checked against `digest`."""
    headers = {"Content-Disposition": content_disposition_header(as_attachment=True, filename=filename)}
    return HttpResponse(media.read_blob_or_404(digest), content_type="application/json", headers=headers)
