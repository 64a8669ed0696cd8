"""Division of one character budget among several texts."""

from collections.abc import Iterable


def compute_max_text_length(texts: Iterable[str], max_total_length: int) -> int:
    """Return the largest per-text limit at which `texts` total at most `max_total_length` characters.

    Short texts stay complete, and the longer ones share the rest of the budget equally. If nothing needs
    truncating, return `max_total_length`.
    """
    lengths = sorted(len(text) for text in texts)
    remaining_length = max_total_length
    for index, length in enumerate(lengths):
        equal_length = remaining_length // (len(lengths) - index)
        if length > equal_length:
            return equal_length
        remaining_length -= length
    return max_total_length
