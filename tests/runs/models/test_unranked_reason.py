"""`Run.unranked` converts between the sentence in the API and bundles, and the stored enum."""

import pytest

from runs.models import Run, UnrankedReason


@pytest.mark.parametrize(
    ("sentence", "expected_reason", "expected_note"),
    [
        ("", "", ""),
        (
            "It is only partly regraded, so its scores come from two rubrics or judges.",
            UnrankedReason.PARTLY_REGRADED,
            "",
        ),
        (
            "Its traces show injected errors, though its error rate is declared as 0.",
            UnrankedReason.UNDECLARED_ERRORS,
            "",
        ),
        (
            "It has two task ids with one number, so they cannot all be official tasks.",
            UnrankedReason.DUPLICATE_TASK_NUMBER,
            "",
        ),
        ("Tuned on the test set.", UnrankedReason.OTHER, "Tuned on the test set."),
        ("Other", UnrankedReason.OTHER, "Other"),
        ("partly_regraded", UnrankedReason.OTHER, "partly_regraded"),
    ],
)
def test_unranked_sentence_round_trips(sentence, expected_reason, expected_note):
    run = Run(unranked=sentence)
    assert (run.unranked_reason, run.unranked_note) == (expected_reason, expected_note)
    assert run.unranked == sentence
