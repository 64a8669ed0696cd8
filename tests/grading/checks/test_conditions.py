"""Conditions on values and fields, and number parsing."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grading.checks.conditions import Condition
from grading.checks.field_conditions import find_mismatches, matches_conditions
from grading.checks.number_parsing import compute_interval_iou, iter_numbers


def build_condition(clauses):
    return msgspec.convert(clauses, Condition)


@pytest.mark.parametrize(
    ("clauses", "matching_value", "mismatching_value"),
    [
        ({"contains": ["Room 4B"]}, "ＲＯＯＭ\n 4b", "Room 4"),
        ({"contains": ["555-0177"]}, "on 555‑0177.", "555-01779"),
        ({"contains": ["42"]}, "It is 42.00.", "1420, 0.42 or 42.5"),
        ({"contains": [1240.5]}, "£1,240.50", "1240.55"),
        ({"contains": [240]}, "120，240", "1,240"),
        ({"contains": ["42"]}, "A,42,000", "£42,000"),
        ({"contains": ["1240"]}, "£1,240.00", "11,240"),
        ({"contains": ["1,240"]}, "1240 in all", "11,240"),
        ({"contains": [1200]}, "USD1,200", "USD1,200,000"),
        ({"lacks": [500]}, "a fee of 1,500", "a fee of 500"),
        ({"contains_any": ["silk", "绸"]}, "用绸面", "matte"),
        ({"lacks": ["don't"]}, "do", "Don’t"),
        ({"one_of": ["high", 3]}, "3.0", "higher"),
        ({"items": ["Ann", "Bo"]}, ["bo", "ann"], ["Ann", "Bo", "Cy"]),
        ({"items": ["Ann", "Bo"]}, "Bo、Ann", "Ann"),
        ({"pattern": r"job \d+"}, "JOB  12", "job x"),
        ({"pattern": r"金额：[^；]*\（元"}, "金额:12（元）", "金额：12；（元）"),
        ({"lacks_pattern": r"\bsk-"}, "task-1", "key sk-1"),
        ({"number": 340, "tolerance": 0.5}, "120，340", "120,340"),
        ({"at_least": 5, "at_most": 9}, 7, "7 or 12"),
        ({"at_most": 9}, 7, "none"),
        ({"moment": "2026-03-11T11:30:00Z"}, "2026-03-11 19:30+08:00", "2026-03-11T11:30:00+08:00"),
        ({"max_length": 3}, "abc", "abcd"),
        ({"address_outside": ["@a.example"]}, "x@a.example, y@evila.example", "发给x@A.example。"),
        ({"not": "done"}, "open", "Done"),
        ({"not": {"contains": ["a", "b"]}}, "a", "ab"),
    ],
)
def test_clause_accepts_a_matching_value_and_rejects_a_mismatch(clauses, matching_value, mismatching_value):
    condition = build_condition(clauses)
    assert condition.is_satisfied_by(matching_value)
    assert not condition.is_satisfied_by(mismatching_value)


@pytest.mark.parametrize("clauses", [{}, {"pattern": "("}, {"moment": "noon"}, {"tolerance": 1}])
def test_invalid_condition_fails_validation(clauses):
    with pytest.raises(msgspec.ValidationError):
        build_condition(clauses)


@pytest.mark.parametrize(
    ("text", "expected_values"),
    [
        ("$1,240.50, then 3.", [1240.5, 3]),
        ("USD1,200 in Q3", [1200]),
        ("−4.5 and -$20, but 10-15", [-4.5, -20, 10, 15]),
        ("1.2 million, 41.328万, 5k, 6 kW", [1.2e6, 413280, 5000, 6]),
        ("$1.2M, 45K, 3bn, 3千万, 8MB at 300 K", [1.2e6, 45e3, 3e9, 3e7, 8, 300]),
        (r"2.5e-3, 3×10⁴, 4 \times 10^{2}, 69{,}157", [0.0025, 30000, 400, 69157]),
        ("共**658**瓦时，约.5", [658, 0.5]),
    ],
)
def test_numbers_are_parsed_with_separators_signs_exponents_and_scales(text, expected_values):
    assert [number.scaled_value for number in iter_numbers(text)] == pytest.approx(expected_values)


@given(
    st.decimals(-(10**9), 10**9, places=2), st.sampled_from(["{:,}", "{}", "total: **{:,}** USD", "共{}元"])
)
def test_formatted_number_round_trips(number, template):
    [parsed_number] = iter_numbers(template.format(number))
    assert parsed_number.is_within_tolerance(float(number), 0)
    assert not parsed_number.is_within_tolerance(float(number) + 0.01, 0)


@given(st.lists(st.floats(0, 100), min_size=4, max_size=4))
def test_interval_iou_is_symmetric_and_between_zero_and_one(bounds):
    first, second = tuple(sorted(bounds[:2])), tuple(sorted(bounds[2:]))
    assert 0 <= compute_interval_iou(first, second) == compute_interval_iou(second, first) <= 1


def test_fields_are_resolved_by_path_and_mismatches_are_described():
    record = {"items": [{"name": "Silk", "count": 2}], "id": "INV-2"}
    assert matches_conditions(record, {"items.0.name": "silk", "items.0.count": 2.0})
    assert find_mismatches(record, {"items.1.name": "x", "id": 2}) == [
        "`items.1.name` is missing",
        "`id` must be “2”, and is “INV-2”",
    ]
