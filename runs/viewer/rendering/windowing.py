"""Page size limits that are enforced by measuring the rendered HTML, so they apply to trials of any length."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from django.utils.safestring import SafeString

# render_within_budget() does not reduce a text length limit that is at or below this.
MIN_REDUCIBLE_TEXT_LENGTH = 20

T = TypeVar("T")


class SizeLimits(NamedTuple):
    """The maximum characters of each text in a card, and the maximum bytes of the card's HTML."""

    max_text_length: int
    max_bytes: int


@dataclass(frozen=True)
class RenderedWindow(Generic[T]):
    """A contiguous range of `items` that begins at index `start`, with the HTML of each item in it."""

    items: Sequence[T]
    start: int
    html_fragments: list[str]

    @property
    def end(self) -> int:
        return self.start + len(self.html_fragments)

    @property
    def visible_items(self) -> Sequence[T]:
        return self.items[self.start : self.end]

    @property
    def html(self) -> SafeString:
        return SafeString("".join(self.html_fragments))

    @property
    def previous_item(self) -> T | None:
        return self.items[self.start - 1] if self.start else None

    @property
    def next_item(self) -> T | None:
        return self.items[self.end] if self.end < len(self.items) else None

    @property
    def remaining_count(self) -> int:
        """The number of items after the window."""
        return len(self.items) - self.end

    @property
    def size_bytes(self) -> int:
        return sum(len(html.encode()) for html in self.html_fragments)


def render_window(
    items: Sequence[T], render_item: Callable[[T], str], *, center_index: int, max_bytes: int, max_count: int
) -> RenderedWindow[T]:
    """Render `items[center_index]` and as many of its neighbors as fit in `max_bytes` and `max_count`.

    The center item is always included. The window grows in both directions in turn, and stops growing in a
    direction at the first item that does not fit.
    """
    if not items:
        return RenderedWindow(items, start=0, html_fragments=[])
    html_by_index = {center_index: render_item(items[center_index])}
    remaining_bytes = max_bytes - len(html_by_index[center_index].encode())
    candidates = deque([(center_index - 1, -1), (center_index + 1, 1)])
    while candidates and len(html_by_index) < max_count:
        index, direction = candidates.popleft()
        if not 0 <= index < len(items):
            continue
        html = render_item(items[index])
        size_bytes = len(html.encode())
        if size_bytes <= remaining_bytes:
            html_by_index[index] = html
            remaining_bytes -= size_bytes
            candidates.append((index + direction, direction))
    indexes = sorted(html_by_index)
    return RenderedWindow(items, start=indexes[0], html_fragments=[html_by_index[index] for index in indexes])


def render_within_budget(render_html: Callable[[int], SafeString], limits: SizeLimits) -> SafeString:
    """Call `render_html` with a decreasing text length limit until its result fits in `limits.max_bytes`.

    The result for the smallest limit is returned even if it does not fit.
    """
    max_length = limits.max_text_length
    html = render_html(max_length)
    while len(html.encode()) > limits.max_bytes and max_length > MIN_REDUCIBLE_TEXT_LENGTH:
        max_length //= 3
        html = render_html(max_length)
    return html
