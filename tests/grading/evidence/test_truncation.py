"""Division of a character budget among texts."""

import random

from grading.evidence.truncation import compute_max_text_length


def compute_truncated_total(texts, max_length):
    return sum(len(text[:max_length]) for text in texts)


def test_limit_is_the_largest_that_fits_the_budget():
    rng = random.Random(0)
    for _ in range(500):
        texts = ["x" * rng.randrange(60) for _ in range(rng.randrange(8))]
        max_total_length = rng.randrange(200)
        max_length = compute_max_text_length(texts, max_total_length)
        assert compute_truncated_total(texts, max_length) <= max_total_length
        if sum(map(len, texts)) <= max_total_length:
            assert max_length == max_total_length
        else:
            assert compute_truncated_total(texts, max_length + 1) > max_total_length
