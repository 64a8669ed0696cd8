"""Scatter plots with one point per model: Pass^k against dialogue metrics, and score against usage."""

from typing import NamedTuple

from claw_site.leaderboard.analyses.chart import (
    ACCENT_COLOR,
    GRAY_COLOR,
    Chart,
    ChartColumn,
    ChartRow,
    PlotlyObject,
    build_axis,
    build_percent_axis,
    build_rate_axis,
    escape_label,
)
from claw_site.leaderboard.ranking.board_query import BoardQuery
from claw_site.leaderboard.ranking.boards import BoardRow
from claw_site.template_filters import count, dollars

# The x axis is logarithmic if the largest value exceeds the smallest by more than this factor.
_LOG_SCALE_MIN_RATIO = 20
_DOMINATED_POINT_COLOR = "#6f7480"
_POINT_NUMBER_COLUMN = ChartColumn("number", "Point number", count)


class _Point(NamedTuple):
    """One run in a plot. Model names would overlap, so its label is `number`, its row in the data table."""

    number: int
    model_name: str
    url: str
    x: float
    y: float

    def to_chart_row(self, *extra_values: object) -> ChartRow:
        return ChartRow(self.model_name, self.url, [self.number, self.x, self.y, *extra_values])


def build_rounds_chart(board_query: BoardQuery) -> Chart | None:
    """Plot Multi-turn Pass^k against the mean number of dialogue rounds."""
    x_column = ChartColumn("rounds", "Rounds", "{:.2f}".format)
    return _build_dialogue_chart(board_query, x_column, build_axis("Mean rounds", hoverformat=".2f"))


def build_question_precision_chart(board_query: BoardQuery) -> Chart | None:
    """Plot Multi-turn Pass^k against mean question precision."""
    x_column = ChartColumn("question_precision", "Question precision")
    return _build_dialogue_chart(board_query, x_column, build_percent_axis(x_column.label))


def build_cost_chart(board_query: BoardQuery) -> Chart | None:
    """Plot score against mean cost per trial, with the Pareto front."""
    return _build_pareto_chart(board_query, ChartColumn("cost", "Dollars per trial", dollars))


def build_tokens_chart(board_query: BoardQuery) -> Chart | None:
    """Plot score against mean tokens per trial, with the Pareto front."""
    return _build_pareto_chart(board_query, ChartColumn("tokens", "Tokens per trial", count))


def _build_dialogue_chart(
    board_query: BoardQuery, x_column: ChartColumn, x_axis: PlotlyObject
) -> Chart | None:
    """Plot Pass^k against the mean `x_column.name`, with a linear fit. Return None if no run has the mean."""
    from grading.statistics.intervals import compute_linear_fit

    y_column = ChartColumn("pass_hat_k", f"Pass^{board_query.cohort.k}")
    points = _build_points(board_query.get_rankable_rows("multi_turn"), x_column.name, y_column.name)
    if not points:
        return None
    agent_type = board_query.cohort.agent_type
    traces = [_build_scatter_trace(points, agent_type.capitalize(), ACCENT_COLOR)]
    x_values = [point.x for point in points]
    if fit := compute_linear_fit(x_values, [point.y for point in points]):
        correlation_text = f"r = {fit.r:.2f}, R² = {fit.r**2:.2f}"
        line_x = [min(x_values), max(x_values)]
        line_y = [fit.intercept + fit.slope * x for x in line_x]
        traces.insert(0, _build_line_trace(f"Least squares: {correlation_text}", line_x, line_y, dash="dash"))
        caption = f"{correlation_text}, across {len(points)} {agent_type}."
    else:
        caption = f"A correlation requires at least three {agent_type} that differ on both axes."
    return Chart(
        traces,
        layout={"xaxis": x_axis, "yaxis": build_rate_axis(y_column.label)},
        row_header="Model",
        columns=[_POINT_NUMBER_COLUMN, x_column, y_column],
        rows=[point.to_chart_row() for point in points],
        caption=caption,
    )


def _build_pareto_chart(board_query: BoardQuery, x_column: ChartColumn) -> Chart | None:
    """Plot score against the usage mean `x_column.name`. Return None if no run reports it in full.

    A run with partially reported usage is excluded, because its mean would understate the usage.
    """
    from grading.statistics.intervals import compute_pareto_front

    included_rows, excluded_names = [], []
    for row in board_query.get_rankable_rows(board_query.board_name):
        if row.metrics.partial_mean_flags[x_column.name]:
            excluded_names.append(row.display_name)
        else:
            included_rows.append(row)
    points = _build_points(included_rows, x_column.name, "score")
    if not points:
        return None
    x_values = [point.x for point in points]
    front_indexes = compute_pareto_front(x_values, [point.y for point in points])
    front_points = [points[index] for index in front_indexes]
    front_column = ChartColumn("pareto", "On the Pareto front", lambda on_front: "Yes" if on_front else "No")
    caption = ""
    if excluded_names:
        caption = f"Excluded because their usage is only partially reported: {', '.join(excluded_names)}."
    return Chart(
        _build_pareto_traces(points, front_points),
        layout={"xaxis": _build_usage_axis(x_column.label, x_values), "yaxis": build_percent_axis("Score")},
        row_header="Model",
        columns=[_POINT_NUMBER_COLUMN, x_column, ChartColumn("score", "Score"), front_column],
        rows=[point.to_chart_row(point in front_points) for point in points],
        caption=caption,
    )


def _build_points(board_rows: list[BoardRow], x_mean_name: str, y_metric_name: str) -> list[_Point]:
    """Build a numbered point for each of `board_rows` that has a value for the mean `x_mean_name`."""
    points: list[_Point] = []
    for row in board_rows:
        x = row.metrics.means[x_mean_name]
        if x is not None:
            y = getattr(row.metrics.aggregates, y_metric_name)
            points.append(_Point(len(points) + 1, row.display_name, row.metrics.run_url, x, y))
    return points


def _build_usage_axis(title: str, values: list[float]) -> PlotlyObject:
    """Build a logarithmic axis if `values` are positive and span a wide range, or else a linear one."""
    if 0 < min(values) < max(values) / _LOG_SCALE_MIN_RATIO:
        return build_axis(title, type="log", dtick="D2")
    return build_axis(title, rangemode="tozero")


def _build_pareto_traces(points: list[_Point], front_points: list[_Point]) -> list[PlotlyObject]:
    """Build the step line of the front, the dominated points and the points on the front."""
    front_trace = _build_scatter_trace(front_points, "On the Pareto front", ACCENT_COLOR)
    front_trace["marker"] |= {"symbol": "square", "size": 19}
    step_trace = _build_line_trace("", front_trace["x"], front_trace["y"], shape="hv")
    step_trace["showlegend"] = False
    dominated_points = [point for point in points if point not in front_points]
    return [step_trace, _build_scatter_trace(dominated_points, "Others", _DOMINATED_POINT_COLOR), front_trace]


def _build_scatter_trace(points: list[_Point], name: str, color: str) -> PlotlyObject:
    return {
        "type": "scatter",
        "mode": "markers+text",
        "name": name,
        "x": [point.x for point in points],
        "y": [point.y for point in points],
        "text": [point.number for point in points],
        "textfont": {"color": "#ffffff", "size": 11},
        "hovertext": [escape_label(point.model_name) for point in points],
        "hovertemplate": "%{hovertext}<br>%{x}, %{y}<extra></extra>",
        "marker": {"color": color, "size": 21},
        "cliponaxis": False,
        "meta": {"links": [point.url for point in points]},
    }


def _build_line_trace(
    name: str, x_values: list[float], y_values: list[float], **line_options: str
) -> PlotlyObject:
    return {
        "type": "scatter",
        "mode": "lines",
        "name": name,
        "x": x_values,
        "y": y_values,
        "line": {"color": GRAY_COLOR, "width": 1.5, **line_options},
        "hoverinfo": "skip",
    }
