"""Keyframe interpolation, time intervals and timestamps. All times are in seconds."""

from collections.abc import Iterable, Mapping

import numpy as np
from drawing import Point

# (start, end)
Interval = tuple[float, float]


def interpolate_value(keyframes: Mapping[float, float], time: float) -> float:
    """Interpolate `keyframes` linearly at `time`, clamping to the first and last values.

    The keys of `keyframes` are times and must be in ascending order.
    """
    return float(np.interp(time, list(keyframes), list(keyframes.values())))


def interpolate_point(keyframes: Mapping[float, Point], time: float) -> Point:
    x_keyframes = {keyframe_time: x for keyframe_time, (x, _) in keyframes.items()}
    y_keyframes = {keyframe_time: y for keyframe_time, (_, y) in keyframes.items()}
    return interpolate_value(x_keyframes, time), interpolate_value(y_keyframes, time)


def is_in_intervals(intervals: Iterable[Interval], time: float) -> bool:
    """Return whether `time` is in any of the half-open `intervals`."""
    return any(start <= time < end for start, end in intervals)


def format_timestamp(seconds: float) -> str:
    """Format `seconds` as HH:MM:SS, truncating the fraction."""
    total_seconds = int(seconds)
    return f"{total_seconds // 3600:02}:{total_seconds // 60 % 60:02}:{total_seconds % 60:02}"
