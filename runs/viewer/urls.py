"""URL routes of the trial viewer, by required role."""

from django.urls import path

from runs.viewer import views

_VERDICT_ROUTE = "trials/<int:pk>/verdicts/<int:verdict_pk>/"

ROUTES = {
    "visitor": [
        path("trials/<int:pk>/", views.render_trial_page, name="trial"),
        path("trials/<int:pk>/evidence.json", views.download_evidence, name="trial-evidence"),
        path("trials/<int:pk>/text/<slug:anchor_id>/", views.render_item_text, name="trial-text"),
        path("trials/<int:pk>/media/<slug:digest>/", views.serve_trial_media, name="trial-media"),
        path(_VERDICT_ROUTE, views.render_verdict_page, name="verdict"),
        path(f"{_VERDICT_ROUTE}exchange.json", views.download_judge_transcript, name="verdict-exchange"),
        path(f"{_VERDICT_ROUTE}media/<slug:digest>/", views.serve_transcript_media, name="verdict-media"),
    ]
}
