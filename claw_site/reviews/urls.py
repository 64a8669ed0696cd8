"""The routes of the review pages, by required role."""

from django.urls import path

from claw_site.reviews.annotation import labeling_views
from claw_site.reviews.annotation import views as annotation_views
from claw_site.reviews.audit import run_search
from claw_site.reviews.audit import views as audit_views
from claw_site.reviews.judge_studies import views as study_views

ADJUDICATION_KWARGS = {"is_adjudication": True}

ROUTES = {
    "visitor": [
        path("violations/", audit_views.render_violation_queue_page, name="audit"),
        path("overrides/", audit_views.render_override_log_page, name="overrides"),
        path("agreement/", annotation_views.render_agreement_page, name="agreement"),
        path("runs/<int:pk>/search/", run_search.render_run_search_page, name="run-search"),
        path("runs/<int:pk>/studies/", study_views.render_study_list_page, name="run-studies"),
        path("studies/<int:pk>/", study_views.render_study_page, name="study"),
        path("opinions/<int:pk>/", study_views.render_study_verdict_page, name="study-verdict"),
    ],
    "reviewer": [
        path("samples/", labeling_views.render_sample_list_page, name="annotate"),
        path("items/<int:pk>/files/<slug:digest>/", labeling_views.serve_item_file, name="item-file"),
    ],
    "annotator": [
        path("samples/<int:pk>/label/", labeling_views.redirect_to_next_item, name="label"),
        path("items/<int:pk>/", labeling_views.handle_labeling_request, name="label-item"),
    ],
    "auditor": [
        path("violations/next/", audit_views.redirect_to_next_violation, name="next-violation"),
        path(
            "violations/next/<int:after_trial_id>/",
            audit_views.redirect_to_next_violation,
            name="next-violation",
        ),
        path("violations/findings.csv", audit_views.download_violations_csv, name="violations-csv"),
        path("violations/findings.html", audit_views.download_violations_report, name="violations-report"),
        path("trials/<int:pk>/decisions/", audit_views.submit_decision, name="submit-decision"),
        path("samples/<int:pk>/", study_views.render_sample_page, name="sample"),
        path(
            "samples/<int:pk>/adjudicate/",
            labeling_views.redirect_to_next_item,
            ADJUDICATION_KWARGS,
            name="adjudicate",
        ),
        path(
            "items/<int:pk>/adjudicate/",
            labeling_views.handle_labeling_request,
            ADJUDICATION_KWARGS,
            name="adjudicate-item",
        ),
    ],
    "admin": [
        path("samples/new/", annotation_views.handle_new_sample_request, name="new-sample"),
        path("samples/<int:pk>/labels.csv", annotation_views.download_labels_csv, name="labels-csv"),
        path("samples/<int:pk>/discard/", annotation_views.delete_sample, name="discard-sample"),
        path("runs/<int:pk>/studies/new/", study_views.start_study, name="start-study"),
        path("studies/<int:pk>/steer/", study_views.apply_study_action, name="control-study"),
    ],
}
