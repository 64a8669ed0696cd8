"""The heat map of each model's mean score on each task."""

from django.urls import reverse

from claw_site.leaderboard.analyses.chart import (
    GRAY_COLOR,
    Chart,
    ChartColumn,
    ChartRow,
    PlotlyObject,
    build_axis,
    build_label_axis,
    escape_label,
)
from claw_site.leaderboard.ranking.board_query import BoardQuery
from claw_site.leaderboard.ranking.boards import BoardRow

_COLOR_SCALE = [(0, "#f3efe2"), (0.5, "#a9bdf0"), (1, "#2747ad")]


def build_heat_map_chart(board_query: BoardQuery) -> Chart | None:
    """Plot the ranked runs that have task results. Return None if there are none."""
    rankable_rows = board_query.get_rankable_rows(board_query.board_name)
    board_rows = [row for row in rankable_rows if not row.metrics.is_totals_only]
    if not board_rows:
        return None
    task_rows = _build_task_rows(board_rows)
    legend_traces = [_build_legend_trace(score, color) for score, color in _COLOR_SCALE]
    layout = {
        "legend": {"itemclick": False, "itemdoubleclick": False},
        "height": max(120 + 24 * len(board_rows), 240),
        "xaxis": build_axis("Tasks, easiest first", type="category", showticklabels=False, showgrid=False),
        "yaxis": build_label_axis([row.display_name for row in board_rows]),
    }
    unsolved_count = _count_unsolved_tasks(board_rows)
    return Chart(
        [_build_heat_map_trace(task_rows), *legend_traces],
        layout,
        row_header="Task",
        columns=[ChartColumn(row.display_name, row.display_name) for row in board_rows],
        rows=task_rows,
        caption=f"Tasks on which no trial of any run passes: {unsolved_count} of {len(task_rows)}.",
    )


def _build_task_rows(board_rows: list[BoardRow]) -> list[ChartRow]:
    """Build one row per task with each run's score, highest total score first."""
    planned_tasks = board_rows[0].metrics.scope.planned_tasks
    results_by_task = zip(*(row.metrics.results_by_task_index.values() for row in board_rows), strict=True)
    task_rows = []
    for task, results in zip(planned_tasks, results_by_task, strict=True):
        task_url = reverse("task", args=[results[0].task_id])
        task_rows.append(ChartRow(task.key, task_url, [result.score for result in results]))
    return sorted(task_rows, key=lambda row: -sum(row.values))


def _count_unsolved_tasks(board_rows: list[BoardRow]) -> int:
    """Count the tasks on which no trial of any of `board_rows` passes."""
    pass_rates_by_run = [row.metrics.result_columns["pass_at_k"] for row in board_rows]
    return sum(not any(pass_rates) for pass_rates in zip(*pass_rates_by_run, strict=True))


def _build_heat_map_trace(task_rows: list[ChartRow]) -> PlotlyObject:
    scores_by_run = []
    for scores in zip(*(row.values for row in task_rows), strict=True):
        scores_by_run.append([round(score, 3) for score in scores])
    return {
        "type": "heatmap",
        "x": [escape_label(row.label) for row in task_rows],
        "z": scores_by_run,
        "zmin": 0,
        "zmax": 1,
        "ygap": 2,
        "colorscale": _COLOR_SCALE,
        "showscale": False,
        "hovertemplate": "%{y}<br>%{x}<br>%{z:.1%}<extra></extra>",
        "meta": {"links": [row.url for row in task_rows]},
    }


def _build_legend_trace(score: float, color: str) -> PlotlyObject:
    """Build an empty trace that adds `color` to the legend.

    The legend replaces Plotly's color bar, whose inline style the Content Security Policy forbids.
    """
    return {
        "type": "scatter",
        "mode": "markers",
        "name": f"Score {score:.0%}",
        "x": [None],
        "y": [None],
        "marker": {"color": color, "symbol": "square", "size": 12, "line": {"color": GRAY_COLOR, "width": 1}},
    }
