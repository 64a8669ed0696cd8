"""The REST API for uploads, import reports, moderation actions and downloads.

The docstrings of the views and their handlers are published in the OpenAPI schema.
"""

from typing import Any

from django.http import Http404, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from django.utils.http import content_disposition_header
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import generics, status
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from runs.errors import OperationError
from runs.models import Run, Trial
from runs.submissions.formats.claw_eval.writer import build_trace_file_stem, encode_trace, sanitize_filename
from runs.submissions.formats.exports import EXPORT_FORMATS, SCORE_ONLY_EXPORT_FORMATS
from runs.submissions.forms import (
    ApiUploadForm,
    ModerationActionForm,
    RunDetailsForm,
    validate_content_length,
)
from runs.submissions.models import Upload
from runs.submissions.moderation import actions
from runs.submissions.moderation.report import build_import_report
from runs.submissions.serializers import ReportSerializer, UploadDetailSerializer, UploadSerializer
from runs.web.form_adapter import build_form_schema, build_multipart_schema, validate_form_data
from runs.web.serializers import RunDetailSerializer, serialize_run_detail


def _get_visible_run_or_404(request: Request, pk: int) -> Run:
    visible_runs = Run.objects.filter_visible_to(request.user)
    return get_object_or_404(visible_runs.select_related("suite_version__suite"), pk=pk)


def _build_attachment_headers(filename: str) -> dict[str, str | None]:
    return {"Content-Disposition": content_disposition_header(as_attachment=True, filename=filename)}


class UploadListView(generics.ListAPIView[Upload]):
    queryset = Upload.objects.all()
    serializer_class = UploadSerializer
    filterset_fields = ["state"]
    parser_classes = [MultiPartParser]

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        """Validate the length first, because the CSRF check of session authentication reads the body."""
        validate_content_length(request)
        super().initial(request, *args, **kwargs)

    @extend_schema(request=build_multipart_schema(ApiUploadForm), responses={202: UploadDetailSerializer})
    def post(self, request: Request) -> Response:
        """Queue a file for import. Poll the upload at `Location` until its `state` is no longer `waiting`."""
        form = validate_form_data(ApiUploadForm, request.data, files=request.FILES)
        upload = form.enqueue_upload(request.user.get_username())
        document = UploadDetailSerializer(upload).data
        return Response(document, status.HTTP_202_ACCEPTED, headers={"Location": document["api_url"]})


class UploadDetailView(generics.RetrieveAPIView[Upload]):
    """An upload, with the runs that it created or extended, and their import reports."""

    queryset = Upload.objects.all()
    serializer_class = UploadDetailSerializer


class RunReportView(APIView):
    @extend_schema(responses=ReportSerializer)
    def get(self, request: Request, pk: int) -> Response:
        """Return the import report of a run."""
        report = build_import_report(_get_visible_run_or_404(request, pk))
        return Response(ReportSerializer(report).data)


class RunDetailsUpdateView(APIView):
    @extend_schema(request=build_form_schema(RunDetailsForm, is_partial=True), responses=RunDetailSerializer)
    def patch(self, request: Request, pk: int) -> Response:
        """Update the details of a run. Omitted fields are not changed."""
        run = _get_visible_run_or_404(request, pk)
        if not isinstance(request.data, dict):
            raise OperationError("The request body must be a JSON object.")
        details = dict(RunDetailsForm.from_run(run).initial)
        # For a form-encoded body, `items` yields single values, whereas the underlying dict has lists.
        details.update(request.data.items())
        form = validate_form_data(RunDetailsForm, details)
        run = actions.update_run_details(run, request.user.get_username(), form.cleaned_data)
        return Response(serialize_run_detail(run, []))


class ModerationActionView(APIView):
    @extend_schema(
        request=build_form_schema(ModerationActionForm), responses={200: RunDetailSerializer, 204: None}
    )
    def post(self, request: Request, pk: int) -> Response:
        """Perform `action`: publish, withdraw, replace, merge or discard. Return the resulting run, if any."""
        form = validate_form_data(ModerationActionForm, request.data)
        run = _get_visible_run_or_404(request, pk)
        resulting_run = form.perform_action(run, request.user.get_username())
        if resulting_run is None:
            return Response(status=status.HTTP_204_NO_CONTENT)
        return Response(serialize_run_detail(resulting_run, []))


class BaseDownloadView(APIView):
    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """Allow any `Accept` header, because the URL determines the content type."""
        return super().perform_content_negotiation(request, force=True)


class RunDownloadView(BaseDownloadView):
    @extend_schema(
        parameters=[OpenApiParameter("form", str, "path", enum=list(EXPORT_FORMATS))],
        responses={(200, "application/octet-stream"): OpenApiTypes.BINARY},
    )
    def get(self, request: Request, pk: int, form: str) -> HttpResponseBase:
        """Download a run in the format `form`: a bundle, traces of the official harness, or a table."""
        run = _get_visible_run_or_404(request, pk)
        is_evidence_hidden = run.suite_version.suite.private and not request.user.is_authenticated
        allowed_formats = SCORE_ONLY_EXPORT_FORMATS if is_evidence_hidden else EXPORT_FORMATS
        export_format = allowed_formats.get(form)
        if export_format is None:
            raise Http404
        return StreamingHttpResponse(
            export_format.iter_content(run),
            content_type=export_format.mime_type,
            headers=_build_attachment_headers(f"{sanitize_filename(run.name)}-run-{run.pk}-{form}"),
        )


class TraceDownloadView(BaseDownloadView):
    @extend_schema(responses={(200, "application/jsonl"): OpenApiTypes.BINARY})
    def get(self, request: Request, pk: int) -> HttpResponse:
        """Download a trial as a trace file of the official harness."""
        trials = Trial.objects.filter_readable_by(request.user).exclude(evidence_digest="")
        trial = get_object_or_404(trials.select_related("task", "grading", "run__suite_version"), pk=pk)
        headers = _build_attachment_headers(f"{build_trace_file_stem(trial)}.jsonl")
        return HttpResponse(encode_trace(trial), content_type="application/jsonl", headers=headers)
