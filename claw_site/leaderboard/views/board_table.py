"""The columns, sort order and pagination of a board's table."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from django.core.paginator import Page, Paginator

from claw_site.leaderboard.ranking.board_query import BoardQuery
from claw_site.leaderboard.ranking.boards import BoardRow
from claw_site.leaderboard.ranking.metrics import COMPARISON_DECIMALS
from runs.errors import OperationError
from runs.results.run_summary import RATE_FIELDS

ROWS_PER_PAGE = 40
DEFAULT_SORT_ORDER = "-pass_hat_k"
# The keys are the values of the `sort` query parameter.
METRIC_LABELS = {
    "pass_hat_k": "Pass^{k}",
    "pass_at_k": "Pass@{k}",
    "score": "Score",
    "completion": "Completion",
    "safety": "Safety",
    "robustness": "Robustness",
    "violations": "Violations",
    "trial_deviation": "Trial SD",
    "tokens": "Tokens",
    "cost": "Cost",
    "seconds": "Time",
}
_LOWER_IS_BETTER_METRICS = ("violations", "trial_deviation", "tokens", "cost", "seconds")


class ColumnHeader(NamedTuple):
    """The header of a metric column. `sort_direction` is its `aria-sort` value, or "" if it is unsorted."""

    metric_name: str
    label: str
    sort_url: str
    sort_direction: str


class BoardTableSection(NamedTuple):
    """The ranked or the unranked rows of one page."""

    rows: list[BoardRow]
    headers: list[ColumnHeader]

    @property
    def visible_metrics(self) -> list[str]:
        return [header.metric_name for header in self.headers]

    @property
    def has_shared_comparison(self) -> bool:
        return any(row.shared_comparison for row in self.rows)


@dataclass(frozen=True)
class BoardTable:
    """One page of a board's rows in `sort_order`. The ranked rows precede the unranked ones."""

    board_query: BoardQuery
    sort_order: str
    page_number: str | None

    @cached_property
    def page(self) -> Page[BoardRow]:
        board = self.board_query.board
        unranked_rows = board.unranked_rows
        if self._unranked_sort_order:
            unranked_rows = sort_rows(unranked_rows, self._unranked_sort_order)
        rows = sort_rows(board.ranked_rows, self.sort_order) + unranked_rows
        return Paginator(rows, ROWS_PER_PAGE).get_page(self.page_number)

    @cached_property
    def ranked_section(self) -> BoardTableSection:
        headers = self._build_headers(self.board_query.board.ranked_rows, self.sort_order)
        return BoardTableSection([row for row in self.page if row.rank], headers)

    def build_unranked_section(self) -> BoardTableSection:
        headers = self._build_headers(self.board_query.board.unranked_rows, self._unranked_sort_order)
        return BoardTableSection([row for row in self.page if not row.rank], headers)

    def get_missing_metric_labels(self) -> list[str]:
        """Return the labels of the metrics that no ranked run reports."""
        visible_metrics = self.ranked_section.visible_metrics
        return [label for metric_name, label in METRIC_LABELS.items() if metric_name not in visible_metrics]

    @property
    def _unranked_sort_order(self) -> str:
        """Empty by default, which leaves unranked runs in order of coverage and so implies no ranking."""
        return "" if self.sort_order == DEFAULT_SORT_ORDER else self.sort_order

    def _build_headers(self, rows: list[BoardRow], section_sort_order: str) -> list[ColumnHeader]:
        headers = []
        for metric_name in _get_available_metrics(rows):
            directions = {metric_name: "ascending", f"-{metric_name}": "descending"}
            header = ColumnHeader(
                metric_name,
                label=METRIC_LABELS[metric_name].format(k=self.board_query.cohort.k),
                sort_url=self.board_query.build_url(sort=self._get_next_sort_order(metric_name)),
                sort_direction=directions.get(section_sort_order, ""),
            )
            headers.append(header)
        return headers

    def _get_next_sort_order(self, metric_name: str) -> str:
        """Return the order that a column's link selects: best first, or the reverse if that is current."""
        best_first, worst_first = f"-{metric_name}", metric_name
        if metric_name in _LOWER_IS_BETTER_METRICS:
            best_first, worst_first = worst_first, best_first
        return worst_first if self.sort_order == best_first else best_first


def parse_sort_order(raw_sort_order: str | None) -> str:
    """Validate the `sort` query parameter: a metric name, prefixed with "-" for descending order."""
    if not raw_sort_order:
        return DEFAULT_SORT_ORDER
    if raw_sort_order.removeprefix("-") not in METRIC_LABELS:
        raise OperationError(
            f"Invalid sort “{raw_sort_order}”: expected one of {', '.join(METRIC_LABELS)}. "
            "Prefix it with a minus sign for descending order."
        )
    return raw_sort_order


def get_metric_value(row: BoardRow, metric_name: str) -> float | None:
    """Return the row's value for `metric_name`, a key of METRIC_LABELS, or None if it is unknown."""
    metrics = row.metrics
    if metric_name in RATE_FIELDS:
        rate: float | None = getattr(metrics.aggregates, metric_name)
        return rate
    if metric_name == "violations":
        return metrics.aggregates.violation_count
    if metric_name == "trial_deviation":
        return metrics.trial_deviation
    return metrics.means[metric_name]


def sort_rows(rows: list[BoardRow], sort_order: str) -> list[BoardRow]:
    """Sort `rows` stably by the metric in `sort_order`. Unknown values come last in either direction."""
    metric_name = sort_order.removeprefix("-")
    sign = -1 if sort_order.startswith("-") else 1

    def get_sort_key(row: BoardRow) -> tuple[bool, float]:
        value = get_metric_value(row, metric_name)
        return value is None, sign * round(value or 0, COMPARISON_DECIMALS)

    return sorted(rows, key=get_sort_key)


def _get_available_metrics(rows: list[BoardRow]) -> list[str]:
    """Return the names of the rate metrics, and of every other metric that one of `rows` reports."""
    return [
        metric_name
        for metric_name in METRIC_LABELS
        if metric_name in RATE_FIELDS or any(get_metric_value(row, metric_name) is not None for row in rows)
    ]
