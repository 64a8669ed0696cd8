"""Charts of pass rates: Pass@k against Pass^k by model and by category, and Pass^k by difficulty."""

from statistics import fmean
from typing import NamedTuple

from claw_site.leaderboard.analyses.chart import (
    ACCENT_COLOR,
    GRAY_COLOR,
    Chart,
    ChartColumn,
    ChartRow,
    PlotlyObject,
    build_label_axis,
    build_rate_axis,
    escape_label,
    get_series_style,
)
from claw_site.leaderboard.ranking.board_query import BoardQuery
from claw_site.leaderboard.ranking.boards import BoardRow
from claw_site.leaderboard.ranking.metrics import compute_run_metrics
from claw_site.leaderboard.ranking.result_cache import get_run_results
from claw_site.leaderboard.ranking.task_scopes import get_board_names
from claw_site.template_filters import MISSING_VALUE_PLACEHOLDER, count
from tasks_app.groups import BOARD_LABELS, CATEGORIES_BY_GROUP, GROUP_BY_CATEGORY, GROUP_LABELS


class _PassRates(NamedTuple):
    """Mean pass rates. `ratio` is Pass^k divided by Pass@k, or None if Pass@k is 0."""

    pass_at_k: float
    pass_hat_k: float
    ratio: float | None


def build_consistency_chart(board_query: BoardQuery) -> Chart | None:
    """Plot Pass@k and Pass^k for each ranked run. Return None if there are none."""
    chart_rows = [
        ChartRow(row.display_name, row.metrics.run_url, _compute_mean_pass_rates([row]))
        for row in board_query.get_rankable_rows(board_query.board_name)
    ]
    if not chart_rows:
        return None
    return _build_dumbbell_chart(chart_rows, board_query.cohort.k, row_header="Model", extra_columns=[])


def build_category_chart(board_query: BoardQuery) -> Chart | None:
    """Plot mean Pass@k and Pass^k for each group and category. Return None if none has a ranked run."""
    available_board_names = get_board_names(board_query.cohort.version)
    chart_rows = []
    for group in GROUP_LABELS:
        for board_name in (group, *CATEGORIES_BY_GROUP[group]):
            if board_name in available_board_names and board_query.get_rankable_rows(board_name):
                chart_rows.append(_build_category_row(board_query, board_name))
    if not chart_rows:
        return None
    count_columns = [
        ChartColumn("models", board_query.cohort.agent_type.capitalize(), count),
        ChartColumn("tasks", "Tasks", count),
    ]
    return _build_dumbbell_chart(
        chart_rows, board_query.cohort.k, row_header="Board", extra_columns=count_columns
    )


def build_difficulty_chart(board_query: BoardQuery) -> Chart | None:
    """Plot Pass^k at each difficulty level. Return None without levels or task results.

    All points of a line come from one run, the one ranked on the General board, so that they are comparable.
    """
    available_board_names = get_board_names(board_query.cohort.version)
    levels = [level for level in CATEGORIES_BY_GROUP["general"] if level in available_board_names]
    board_rows = [row for row in board_query.get_rankable_rows("general") if not row.metrics.is_totals_only]
    if not (levels and board_rows):
        return None
    scopes = [board_query.get_filtered_scope(level) for level in levels]
    all_run_results = get_run_results([row.run for row in board_rows])
    chart_rows = []
    for row, run_results in zip(board_rows, all_run_results, strict=True):
        pass_rates = [compute_run_metrics(run_results, scope).aggregates.pass_hat_k for scope in scopes]
        chart_rows.append(ChartRow(row.display_name, row.metrics.run_url, pass_rates))
    columns = [
        ChartColumn(scope.board_name, f"{BOARD_LABELS[scope.board_name]} ({scope.planned_task_count})")
        for scope in scopes
    ]
    traces = [_build_difficulty_trace(row, columns, index) for index, row in enumerate(chart_rows)]
    # Plotly draws later traces on top, so the highest-ranked run comes last and the legend is reversed.
    traces.reverse()
    layout = {
        "xaxis": {"type": "category", "showgrid": False},
        "yaxis": build_rate_axis(f"Pass^{board_query.cohort.k}"),
        "legend": {"traceorder": "reversed"},
    }
    return Chart(traces, layout, row_header="Model", columns=columns, rows=chart_rows)


def _build_difficulty_trace(row: ChartRow, columns: list[ChartColumn], series_index: int) -> PlotlyObject:
    return {
        "type": "scatter",
        "mode": "lines+markers",
        "name": escape_label(row.label),
        "x": [column.label for column in columns],
        "y": row.values,
        **get_series_style(series_index),
    }


def _compute_mean_pass_rates(board_rows: list[BoardRow]) -> _PassRates:
    pass_at_k = fmean(row.metrics.aggregates.pass_at_k or 0 for row in board_rows)
    pass_hat_k = fmean(row.metrics.aggregates.pass_hat_k or 0 for row in board_rows)
    return _PassRates(pass_at_k, pass_hat_k, ratio=pass_hat_k / pass_at_k if pass_at_k else None)


def _build_category_row(board_query: BoardQuery, board_name: str) -> ChartRow:
    """Build a row with the mean pass rates, the run count and the task count of the board `board_name`."""
    board_rows = board_query.get_rankable_rows(board_name)
    label = BOARD_LABELS[board_name]
    if board_name in GROUP_BY_CATEGORY:
        label = f"{BOARD_LABELS[GROUP_BY_CATEGORY[board_name]]}: {label}"
    task_count = board_rows[0].metrics.scope.planned_task_count
    values = (*_compute_mean_pass_rates(board_rows), len(board_rows), task_count)
    return ChartRow(label, board_query.copy_with_board(board_name).build_url(), values)


def _build_dumbbell_chart(
    chart_rows: list[ChartRow], k: int, row_header: str, extra_columns: list[ChartColumn]
) -> Chart:
    """Plot each row as a line from Pass^k to Pass@k.

    A row's values are the fields of _PassRates, followed by those of `extra_columns`.
    """
    layout = {
        "height": 120 + 26 * len(chart_rows),
        "xaxis": build_rate_axis("Percentage of tasks"),
        "yaxis": build_label_axis([row.label for row in chart_rows]),
    }
    columns = [
        ChartColumn("pass_at_k", f"Pass@{k}"),
        ChartColumn("pass_hat_k", f"Pass^{k}"),
        ChartColumn("ratio", "Ratio", _format_ratio),
        *extra_columns,
    ]
    return Chart(_build_dumbbell_traces(chart_rows, k), layout, row_header, columns, chart_rows)


def _build_dumbbell_traces(chart_rows: list[ChartRow], k: int) -> list[PlotlyObject]:
    all_rates = [_PassRates(*row.values[:3]) for row in chart_rows]
    shared_options = {
        "type": "scatter",
        "y": list(range(len(chart_rows))),
        "hovertext": [escape_label(row.label) for row in chart_rows],
        "hoverinfo": "text+x+name",
        "meta": {"links": [row.url for row in chart_rows]},
    }
    pass_hat_k_trace = {
        **shared_options,
        "name": f"Pass^{k}",
        "x": [rates.pass_hat_k for rates in all_rates],
        "mode": "markers",
        "marker": {"color": ACCENT_COLOR, "size": 10},
    }
    pass_at_k_trace = {
        **shared_options,
        "name": f"Pass@{k}, with the ratio",
        "x": [rates.pass_at_k for rates in all_rates],
        "mode": "markers+text",
        "text": ["" if rates.ratio is None else f" {rates.ratio:.2f}" for rates in all_rates],
        "textposition": "middle right",
        "cliponaxis": False,
        "marker": {"color": GRAY_COLOR, "size": 9, "symbol": "diamond"},
    }
    return [_build_connector_trace(all_rates), pass_hat_k_trace, pass_at_k_trace]


def _build_connector_trace(all_rates: list[_PassRates]) -> PlotlyObject:
    """Build the horizontal segments between each row's two markers."""
    x_values: list[float | None] = []
    y_values: list[int] = []
    for row_index, rates in enumerate(all_rates):
        # A point whose x is None ends the segment.
        x_values += [rates.pass_hat_k, rates.pass_at_k, None]
        y_values += [row_index, row_index, row_index]
    return {
        "type": "scatter",
        "mode": "lines",
        "x": x_values,
        "y": y_values,
        "line": {"color": GRAY_COLOR, "width": 1.5},
        "hoverinfo": "skip",
        "showlegend": False,
    }


def _format_ratio(ratio: float | None) -> str:
    return MISSING_VALUE_PLACEHOLDER if ratio is None else f"{ratio:.2f}"
