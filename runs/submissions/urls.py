"""The routes for uploads, moderation and downloads, by the role that they require."""

from django.urls import path

from runs.submissions import api, views

ROUTES = {
    "visitor": [
        path("api/v1/runs/<int:pk>/download/<str:form>", api.RunDownloadView.as_view(), name="run-download"),
        path("api/v1/trials/<int:pk>/trace.jsonl", api.TraceDownloadView.as_view(), name="trial-trace"),
    ],
    "admin": [
        path("uploads/", views.handle_upload_request, name="upload"),
        path("uploads/<int:pk>/", views.render_upload_report_page, name="upload-report"),
        path("uploads/<int:pk>/publish/", views.publish_upload_runs, name="upload-publish"),
        path("uploads/<int:pk>/again/", views.retry_upload, name="upload-retry"),
        path("runs/<int:pk>/review/", views.handle_run_review_request, name="run-review"),
        path("runs/<int:pk>/acts/", views.perform_moderation_action, name="run-moderate"),
        path("api/v1/uploads/", api.UploadListView.as_view(), name="api-uploads"),
        path("api/v1/uploads/<int:pk>/", api.UploadDetailView.as_view(), name="api-upload"),
        path("api/v1/runs/<int:pk>/report/", api.RunReportView.as_view(), name="api-run-report"),
        path("api/v1/runs/<int:pk>/details/", api.RunDetailsUpdateView.as_view(), name="api-run-details"),
        path("api/v1/runs/<int:pk>/acts/", api.ModerationActionView.as_view(), name="api-run-moderate"),
    ],
}
