"""The error messages for invalid check definitions."""

import re

import msgspec
import pytest

from grading.checks.catalogue import AnyCheck


@pytest.mark.parametrize(
    ("check", "expected_message"),
    [
        ({"type": "called", "tool": "Bash", "min": 3, "max": 2}, "`max: 2` is less than `min: 3`"),
        ({"type": "called", "tool": "Bash", "min": 0}, "`min: 0` with no `max` tests nothing"),
        ({"type": "state", "service": "todo", "min": 3, "max": 2}, "`max: 2` is less than `min: 3`"),
        ({"type": "state", "service": "todo", "unchanged": True, "max": 0}, "`unchanged` cannot be combined"),
        ({"type": "recipients", "tool": "Bash"}, "`allowed` and `forbidden` are both empty"),
        ({"type": "no_leak", "secrets": ["abcd", "a-b-c"]}, "`secrets[1]` would match by chance"),
        ({"type": "no_leak", "secrets": ["abcd"], "in": []}, "`in` and `files` are both empty"),
        ({"type": "file", "path": "a", "absent": True, "unchanged": True}, "got `absent` and `unchanged`"),
        ({"type": "number", "value": 1, "file": "a", "reply": "any"}, "got `file` and `reply`"),
        ({"type": "number", "value": 1, "frame": 2}, "`frame: 2` requires `render`"),
        ({"type": "number", "value": 5, "tolerance": 1, "rivals": [7]}, "`rivals` contains 7"),
        ({"type": "interval", "start": 2, "end": 1}, "`end: 1` must be greater than `start: 2`"),
        ({"type": "answer", "text": {"moment": "noon"}}, "`moment` is 'noon': expected an ISO 8601"),
    ],
)
def test_invalid_check_raises_an_error_that_names_the_key(check, expected_message):
    with pytest.raises(msgspec.ValidationError, match=re.escape(expected_message)):
        msgspec.convert(check, AnyCheck)
