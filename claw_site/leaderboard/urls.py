"""The leaderboard's URL patterns, by the role that they require."""

from django.urls import path

from claw_site.leaderboard.views import (
    aliases,
    analyses,
    api,
    board,
    model_detail,
    run_comparison,
    task_detail,
    task_list,
    trial_comparison,
)

ROUTES = {
    "visitor": [
        path("", board.render_board_page, name="home"),
        path("boards/<slug:slug>/", board.render_board_page, name="board"),
        path("boards/<slug:slug>.csv", api.download_board_csv, name="board-csv"),
        path("api/v1/boards/<slug:slug>/", api.BoardDetail.as_view(), name="api-board"),
        path("models/", model_detail.render_model_page, name="model"),
        path("method/", board.render_method_page, name="method"),
        path("compare/", run_comparison.render_run_comparison_page, name="compare"),
        path("compare/trials/", trial_comparison.render_trial_comparison_page, name="compare-trials"),
        path("analyses/", analyses.render_analysis_page, name="analyses"),
        path("analyses/figure.json", analyses.render_figure_json, name="analysis-figure"),
        path("analyses/table.csv", analyses.download_analysis_csv, name="analysis-csv"),
        path("tasks/", task_list.render_task_list_page, name="tasks"),
        path("tasks/<int:pk>/", task_detail.render_task_page, name="task"),
    ],
    "admin": [
        path("aliases/", aliases.handle_alias_request, name="aliases"),
        path("aliases/<int:pk>/remove/", aliases.delete_alias, name="alias-remove"),
    ],
}
