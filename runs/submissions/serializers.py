"""API serializers for uploads and import reports. Their class names are OpenAPI component names."""

from typing import Any

from django.urls import reverse
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from runs.submissions.importing.pipeline import get_upload_runs
from runs.submissions.models import Upload
from runs.submissions.moderation.report import build_import_report
from runs.web.serializers import RunSerializer, attach_run_summaries


class ReportItemSerializer(serializers.Serializer[Any]):
    subject = serializers.CharField()
    text = serializers.CharField()
    url = serializers.CharField(allow_null=True)


class ReportFindingSerializer(serializers.Serializer[Any]):
    kind = serializers.CharField()
    title = serializers.CharField()
    alarm = serializers.BooleanField(
        source="is_alarm", help_text="Whether the finding needs review before publishing."
    )
    count = serializers.IntegerField(source="entry_count")
    items = ReportItemSerializer(
        source="entries", many=True, help_text="The first entries. `count` is the total."
    )


class CoverageSerializer(serializers.Serializer[Any]):
    group = serializers.CharField()
    attempted = serializers.IntegerField(source="metrics.task_count")
    covered = serializers.IntegerField(
        source="metrics.covered_task_count", help_text="Tasks with k graded trials."
    )
    planned = serializers.IntegerField(source="metrics.planned_task_count")


class ReportSerializer(serializers.Serializer[Any]):
    run = serializers.IntegerField(source="run.pk")
    unranked = serializers.CharField(source="run.unranked")
    continues = serializers.IntegerField(
        source="continued_run.pk",
        allow_null=True,
        help_text="The run into which this one is merged when it is published.",
    )
    checking = serializers.BooleanField(
        source="is_checking",
        help_text="Whether scores await recomputation, so that `findings` is incomplete.",
    )
    publication_requested = serializers.BooleanField(
        source="is_publication_requested",
        help_text="Whether the run is waiting to be published after its check.",
    )
    recomputed = serializers.IntegerField(source="recomputed_count")
    coverage = CoverageSerializer(many=True)
    findings = ReportFindingSerializer(source="sections", many=True)


class UploadSerializer(serializers.ModelSerializer[Upload]):
    url = serializers.CharField(source="get_absolute_url")
    api_url = serializers.SerializerMethodField()

    class Meta:
        model = Upload
        fields = ["id", "url", "api_url", "name", "submitter", "created_at", "state", "progress", "error"]

    def get_api_url(self, upload: Upload) -> str:
        return reverse("api-upload", args=[upload.pk])


class UploadDetailSerializer(UploadSerializer):
    skipped = serializers.ListField(child=serializers.CharField())
    runs = serializers.SerializerMethodField()
    reports = serializers.SerializerMethodField()

    class Meta(UploadSerializer.Meta):
        fields = [*UploadSerializer.Meta.fields, "skipped", "runs", "reports"]

    @extend_schema_field(RunSerializer(many=True))
    def get_runs(self, upload: Upload) -> Any:
        return RunSerializer(attach_run_summaries(get_upload_runs(upload)), many=True).data

    @extend_schema_field(ReportSerializer(many=True))
    def get_reports(self, upload: Upload) -> Any:
        reports = [build_import_report(run) for run in get_upload_runs(upload)]
        return ReportSerializer(reports, many=True).data
