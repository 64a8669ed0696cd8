"""The output of an analysis, a Plotly figure with its data table, and the shared axis and series styles."""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from claw_site.template_filters import percent

# A trace, a layout or a part of one, in Plotly's JSON schema.
PlotlyObject = dict[str, Any]

DEFAULT_HEIGHT_PIXELS = 460
MAX_AXIS_LABEL_LENGTH = 30
# Mid-tones that are legible in both themes. The page supplies the colors of text and grid lines.
ACCENT_COLOR = "#4f73e8"
GRAY_COLOR = "#8b8f99"
_SERIES_COLORS = (ACCENT_COLOR, "#e07b1a", "#1a9e77", "#cc5fa0", "#38a3d1", "#a68a1d", "#8d6bd8", "#d6544a")
_SERIES_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x", "star")


class ChartColumn(NamedTuple):
    """A column of the data table. `name` is its CSV header; `label` and `formatter` apply to the page."""

    name: str
    label: str
    formatter: Callable[[Any], str] = percent


class ChartRow(NamedTuple):
    """A row of the data table, with one of `values` for each column."""

    label: str
    url: str
    values: Sequence[Any]


@dataclass(frozen=True)
class Chart:
    """A figure and its data table. `row_header` heads the row labels, and `caption` summarizes the data."""

    traces: list[PlotlyObject]
    layout: PlotlyObject
    row_header: str
    columns: list[ChartColumn]
    rows: list[ChartRow]
    caption: str = ""

    @property
    def plotly_figure(self) -> PlotlyObject:
        return {"data": self.traces, "layout": {"height": DEFAULT_HEIGHT_PIXELS} | self.layout}

    def format_cells(self, row: ChartRow) -> list[str]:
        """Format the values of `row` for display."""
        return [column.formatter(value) for column, value in zip(self.columns, row.values, strict=True)]


def escape_label(text: str) -> str:
    """Escape untrusted `text`, because Plotly interprets HTML tags and links in labels."""
    return html.escape(text, quote=False)


def build_axis(title: str, **axis_options: Any) -> PlotlyObject:
    return {"title": {"text": title}, **axis_options}


def build_percent_axis(title: str, **axis_options: Any) -> PlotlyObject:
    """Build an axis that displays fractions as percentages."""
    return build_axis(title, tickformat=".0%", hoverformat=".1%", **axis_options)


def build_rate_axis(title: str) -> PlotlyObject:
    """Build a percentage axis with a fixed range of 0 to 100%."""
    return build_percent_axis(title, range=[-0.03, 1.03])


def build_label_axis(labels: Sequence[str]) -> PlotlyObject:
    """Build a y axis that lists `labels` from the top. Ticks are indexes, so equal labels stay distinct."""
    return {
        "tickvals": list(range(len(labels))),
        "ticktext": [escape_label(_truncate_label(label)) for label in labels],
        "range": [len(labels) - 0.5, -0.5],
        "showgrid": False,
    }


def _truncate_label(label: str) -> str:
    """Omit the middle of a long `label`, because its end distinguishes the variants of a model."""
    if len(label) <= MAX_AXIS_LABEL_LENGTH:
        return label
    prefix_length = MAX_AXIS_LABEL_LENGTH // 2
    return f"{label[:prefix_length]}…{label[prefix_length + 1 - MAX_AXIS_LABEL_LENGTH :]}"


def get_series_style(series_index: int) -> PlotlyObject:
    """Return a distinct color and marker for each of the first eight series, and faint gray for the others."""
    if series_index >= len(_SERIES_COLORS):
        return {
            "line": {"color": GRAY_COLOR, "width": 1},
            "marker": {"size": 4},
            "opacity": 0.5,
            "showlegend": False,
        }
    return {
        "line": {"color": _SERIES_COLORS[series_index], "width": 2},
        "marker": {"symbol": _SERIES_SYMBOLS[series_index], "size": 9},
    }
