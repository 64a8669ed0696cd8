"""An analysis as an HTML page, as a Plotly figure and as CSV."""

from functools import partial
from typing import Any

import msgspec
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from claw_site.leaderboard.analyses.chart import Chart, escape_label
from claw_site.leaderboard.analyses.registry import ANALYSES, DEFAULT_ANALYSIS_NAME, get_chart
from claw_site.leaderboard.ranking.board_query import BoardQuery
from claw_site.leaderboard.views.errors import handle_operation_errors, parse_board_query_or_404
from claw_site.leaderboard.views.navigation import BoardNavigation, NavigationLink
from runs.errors import OperationError
from runs.web.csv_export import build_csv_response
from tasks_app.models import OFFICIAL_SUITE_SLUG

ROWS_PER_PAGE = 40


@handle_operation_errors
def render_analysis_page(request: HttpRequest) -> HttpResponse:
    """Render an analysis. Costly context values are callables, which a cached fragment never calls."""
    board_query, analysis_name = _parse_analysis_request(request)
    context = {
        "board_query": board_query,
        "analysis": ANALYSES[analysis_name],
        "analysis_name": analysis_name,
        "scope_description": ANALYSES[analysis_name].format_scope(board_query),
        "filename_stem": _build_filename_stem(board_query, analysis_name),
        "navigation": BoardNavigation(board_query, lambda query: query.build_analysis_url(analysis_name)),
        "build_analysis_links": partial(_build_analysis_links, board_query, analysis_name),
        "build_output": partial(_build_output_context, board_query, analysis_name, request.GET.get("page")),
        "build_demo_url": partial(_build_demo_analysis_url, board_query, analysis_name),
    }
    return render(request, "leaderboard/analysis.html", context)


@handle_operation_errors
def render_figure_json(request: HttpRequest) -> HttpResponse:
    """Return an analysis as a Plotly figure, whose title states its scope."""
    board_query, analysis_name = _parse_analysis_request(request)
    chart = _get_chart_or_404(board_query, analysis_name)
    figure = chart.plotly_figure
    figure["layout"]["title"] = {
        "text": escape_label(ANALYSES[analysis_name].format_scope(board_query)),
        "font": {"size": 12},
        "x": 0.01,
        "y": 1,
        "yanchor": "top",
        "pad": {"t": 6},
    }
    return HttpResponse(msgspec.json.encode(figure), content_type="application/json")


@handle_operation_errors
def download_analysis_csv(request: HttpRequest) -> HttpResponse:
    """Return the data table of an analysis, with unformatted values. Every row states the scope."""
    board_query, analysis_name = _parse_analysis_request(request)
    chart = _get_chart_or_404(board_query, analysis_name)
    header = [chart.row_header.lower(), *(column.name for column in chart.columns), "scope"]
    scope_description = ANALYSES[analysis_name].format_scope(board_query)
    csv_rows = ([row.label, *row.values, scope_description] for row in chart.rows)
    return build_csv_response(f"{_build_filename_stem(board_query, analysis_name)}.csv", header, csv_rows)


def _build_filename_stem(board_query: BoardQuery, analysis_name: str) -> str:
    if ANALYSES[analysis_name].fixed_board_label:
        return board_query.build_filename_stem(analysis_name)
    return board_query.build_filename_stem(analysis_name, board_query.board_name)


def _parse_analysis_request(request: HttpRequest) -> tuple[BoardQuery, str]:
    """Return the board query and the analysis name that the query parameters select."""
    analysis_name = request.GET.get("figure") or DEFAULT_ANALYSIS_NAME
    if analysis_name not in ANALYSES:
        raise OperationError(f"Invalid figure “{analysis_name}”: expected one of {', '.join(ANALYSES)}.")
    suite_slug = request.GET.get("suite") or OFFICIAL_SUITE_SLUG
    return parse_board_query_or_404(suite_slug, request.GET), analysis_name


def _get_chart_or_404(board_query: BoardQuery, analysis_name: str) -> Chart:
    chart = get_chart(board_query, analysis_name)
    if chart is None:
        raise Http404(f"Figure “{analysis_name}” requires {ANALYSES[analysis_name].required_data}.")
    return chart


def _build_analysis_links(board_query: BoardQuery, current_name: str) -> list[NavigationLink]:
    return [
        NavigationLink(analysis.label, board_query.build_analysis_url(name), is_current=name == current_name)
        for name, analysis in ANALYSES.items()
    ]


def _build_output_context(
    board_query: BoardQuery, analysis_name: str, page_number: str | None
) -> dict[str, Any] | None:
    """Return the chart, one page of its formatted table and its download URLs, or None without data."""
    chart = get_chart(board_query, analysis_name)
    if chart is None:
        return None
    page = Paginator(chart.rows, ROWS_PER_PAGE).get_page(page_number)
    return {
        "chart": chart,
        "page": page,
        "rows": [(row, chart.format_cells(row)) for row in page],
        "figure_url": board_query.build_analysis_url(analysis_name, route="analysis-figure"),
        "csv_url": board_query.build_analysis_url(analysis_name, route="analysis-csv"),
    }


def _build_demo_analysis_url(board_query: BoardQuery, analysis_name: str) -> str:
    """Return the URL of the same analysis of the demo runs, or "" if they have no data for it."""
    demo_cohort = board_query.published_runs.demo_cohort
    if demo_cohort is None:
        return ""
    demo_query = BoardQuery(board_query.published_runs, demo_cohort, board_name="overall")
    return demo_query.build_analysis_url(analysis_name) if get_chart(demo_query, analysis_name) else ""
