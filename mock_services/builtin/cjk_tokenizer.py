"""Search tokens for Chinese text, which has no spaces and is therefore split by character."""

import re
from itertools import pairwise

_IDEOGRAPH_SEQUENCE_PATTERN = re.compile(r"[\u4e00-\u9fff]+")


def extract_ideographs(text: str) -> set[str]:
    """Return the distinct Chinese characters in `text`."""
    return set("".join(_IDEOGRAPH_SEQUENCE_PATTERN.findall(text)))


def extract_ideograph_bigrams(text: str) -> set[str]:
    """Return the distinct pairs of adjacent Chinese characters in `text`."""
    bigrams: set[str] = set()
    for sequence in _IDEOGRAPH_SEQUENCE_PATTERN.findall(text):
        bigrams.update(first + second for first, second in pairwise(sequence))
    return bigrams
