"""Generate an overhead video of a loading bay with four safety violations and several near misses."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from drawing import FOREGROUND_COLOR, Canvas, Point, build_centered_box
from file_output import FPS, save_canvas_video, save_text
from timeline import format_timestamp, interpolate_point, interpolate_value, is_in_intervals


class Worker(NamedTuple):
    has_vest: bool
    keyframes: dict[float, Point]


DURATION_SECONDS = 130
CLOCK_START_SECONDS = 14 * 3600 + 7 * 60 + 20
# The on-screen clock skips GAP_SECONDS at video time GAP_TIME.
GAP_TIME, GAP_SECONDS = 62, 215
DOCK_CENTER_X = {1: 200, 2: 460, 3: 720}
DOOR_OPEN_INTERVALS = {1: [(0, 36), (108, 130)], 2: [(8, 83.5)], 3: [(52, 118)]}
# Dock number -> keyframes of the trailer's distance from the dock, in pixels.
TRAILER_DISTANCE_KEYFRAMES = {
    1: {40: 0, 41: 130, 101: 130, 104: 0},
    2: {76: 0, 76.1: 14, 77: 130},
    3: {44: 130, 47: 0, 122: 0, 123: 130},
}
LANE_TOP, LANE_BOTTOM = 230, 330
FIRE_EXIT_ZONE = (800, 400, 940, 520)
FORKLIFT_X_KEYFRAMES = {
    0: 120,
    4: 120,
    12: 700,
    19: 700,
    26: 260,
    44: 260,
    58: 820,
    68: 820,
    79: 150,
    92: 150,
    97: 420,
    113: 420,
    122: 840,
}
BEACON_OFF_INTERVALS = [(29, 41), (49.5, 55), (83, 90)]
PALLET_KEYFRAMES = {
    0: (560, 470),
    10: (560, 470),
    15: (740, 470),
    22: (740, 470),
    25: (870, 460),
    33.5: (870, 460),
    37: (680, 440),
    86: (680, 440),
    90: (880, 470),
    94: (640, 490),
}
WORKERS = [
    Worker(True, {time: (x - 52, y) for time, (x, y) in PALLET_KEYFRAMES.items()}),
    Worker(
        True,
        {
            0: (300, 170),
            30: (380, 170),
            33: (420, 280),
            38: (470, 280),
            41: (480, 370),
            69: (480, 370),
            130: (250, 380),
        },
    ),
    Worker(
        False,
        {
            14: (-20, 365),
            30: (340, 365),
            45: (340, 365),
            58: (120, 420),
            70: (120, 420),
            96: (610, 365),
            101: (610, 365),
            102: (615, 295),
            106: (660, 270),
            107: (665, 190),
            118: (880, 180),
        },
    ),
    Worker(
        True, {0: (860, 170), 54: (640, 170), 80: (640, 170), 84: (600, 280), 87: (560, 380), 130: (420, 400)}
    ),
]


def draw_background() -> Canvas:
    canvas = Canvas(960, 540, "#a9aaa6", scale=1)
    canvas.draw_rectangle((0, 0, 960, 110), "#45484d")
    canvas.draw_rectangle((0, 110, 960, 124), "#e8e4da")
    canvas.draw_rectangle((-5, LANE_TOP, 965, LANE_BOTTOM), "#999a96", "#f2cf1d", 4)
    canvas.draw_text((16, 248), "FORKLIFT LANE", 16, "#f2cf1d", font_name="bold")
    left, top, right, bottom = FIRE_EXIT_ZONE
    for x in range(left, right - 19, 20):
        canvas.draw_line([(x, bottom), (x + 20, top)], "#c8372d", 3)
    canvas.draw_rectangle(FIRE_EXIT_ZONE, None, "#c8372d", 4)
    canvas.draw_rectangle((left + 15, bottom, right - 15, 540), "#1c8a4a")
    canvas.draw_centered_text((870, 529), "FIRE EXIT", 15, "white", "bold")
    for dock_number, x in DOCK_CENTER_X.items():
        canvas.draw_centered_text((x, 146), f"DOCK {dock_number}", 17, "white", "bold")
    for x in (30, 110, 190):
        canvas.draw_rectangle((x, 470, x + 66, 530), "#5d7690", FOREGROUND_COLOR)
    return canvas


def draw_dock(canvas: Canvas, dock_number: int, time: float) -> None:
    x = DOCK_CENTER_X[dock_number]
    distance = interpolate_value(TRAILER_DISTANCE_KEYFRAMES[dock_number], time)
    canvas.draw_rectangle((x - 62, -140 - distance, x + 62, 108 - distance), "#f4f4f4", FOREGROUND_COLOR, 2)
    canvas.draw_centered_text((x, 70 - distance), "TRAILER", 15, "#777777")
    is_open = is_in_intervals(DOOR_OPEN_INTERVALS[dock_number], time)
    canvas.draw_rectangle((x - 56, 108, x + 56, 128), "#111111" if is_open else "#2f74c9")
    canvas.draw_centered_text((x, 117), "OPEN" if is_open else "SHUT", 15, "white", "bold")


def draw_forklift(canvas: Canvas, time: float) -> None:
    x = interpolate_value(FORKLIFT_X_KEYFRAMES, time)
    for y in (268, 292):
        canvas.draw_line([(x, y), (x + 70, y)], line_width=5)
    canvas.draw_rectangle(build_centered_box((x, 280), 80, 54), "#b5352c", FOREGROUND_COLOR, 2, 8)
    if is_in_intervals(BEACON_OFF_INTERVALS, time):
        canvas.draw_circle((x - 14, 280), 10, "#4a3a22", FOREGROUND_COLOR, 2)
    else:
        canvas.draw_circle((x - 14, 280), 14, "#ffd21f", "white", 2)


def draw_frame(background: Canvas, time: float) -> Canvas:
    canvas = background.copy()
    for dock_number in DOCK_CENTER_X:
        draw_dock(canvas, dock_number, time)
    draw_forklift(canvas, time)
    pallet_position = interpolate_point(PALLET_KEYFRAMES, time)
    canvas.draw_rectangle(build_centered_box(pallet_position, 56, 56), "#c69c6d", "#5d4326", 3)
    for worker in WORKERS:
        position = interpolate_point(worker.keyframes, time)
        color = "#c6f520" if worker.has_vest else "#27408b"
        canvas.draw_ellipse(build_centered_box(position, 38, 24), color, FOREGROUND_COLOR)
        canvas.draw_circle(position, 8, "#6b4a32")
    skipped_seconds = GAP_SECONDS if time >= GAP_TIME else 0
    timestamp = format_timestamp(CLOCK_START_SECONDS + time + skipped_seconds)
    canvas.draw_rectangle((826, 6, 954, 34), "black")
    canvas.draw_centered_text((890, 20), timestamp, 21, "white", "mono")
    return canvas


def is_moving(get_position: Callable[[float], object], time: float) -> bool:
    """Return whether the value of `get_position` changes immediately after `time`."""
    return get_position(time + 0.01) != get_position(time + 0.02)


def is_fire_exit_blocked(time: float) -> bool:
    get_pallet_position = partial(interpolate_point, PALLET_KEYFRAMES)
    pallet_x, _ = get_pallet_position(time)
    return pallet_x > FIRE_EXIT_ZONE[0] and not is_moving(get_pallet_position, time)


def is_forklift_moving_without_beacon(time: float) -> bool:
    get_forklift_x = partial(interpolate_value, FORKLIFT_X_KEYFRAMES)
    return is_in_intervals(BEACON_OFF_INTERVALS, time) and is_moving(get_forklift_x, time)


def is_door_open_without_trailer(time: float) -> bool:
    for dock_number, open_intervals in DOOR_OPEN_INTERVALS.items():
        trailer_distance = interpolate_value(TRAILER_DISTANCE_KEYFRAMES[dock_number], time + 0.01)
        if is_in_intervals(open_intervals, time) and trailer_distance > 0:
            return True
    return False


def is_worker_in_lane_without_vest(time: float) -> bool:
    for worker in WORKERS:
        _, y = interpolate_point(worker.keyframes, time)
        if not worker.has_vest and LANE_TOP < y < LANE_BOTTOM:
            return True
    return False


VIOLATION_PREDICATES: dict[str, Callable[[float], bool]] = {
    "exit": is_fire_exit_blocked,
    "beacon": is_forklift_moving_without_beacon,
    "dock": is_door_open_without_trailer,
    "vest": is_worker_in_lane_without_vest,
}


def find_transition_times(predicate: Callable[[float], bool]) -> list[float]:
    """Return the time of each frame at which `predicate` differs from the previous frame."""
    states = [predicate(frame_index / FPS) for frame_index in range(DURATION_SECONDS * FPS)]
    transition_times = []
    for frame_index, (previous_state, state) in enumerate(pairwise(states), 1):
        if state != previous_state:
            transition_times.append(frame_index / FPS)
    return transition_times


def generate_task_files(task_directory: Path) -> None:
    video_path = task_directory / "workspace/bay.mp4"
    save_canvas_video(video_path, DURATION_SECONDS, partial(draw_frame, draw_background()))
    lines = []
    for name, predicate in VIOLATION_PREDICATES.items():
        start, end = find_transition_times(predicate)
        lines.append(f"{name}: {start}-{end}")
    lines += ["door: 2", f"jump: {GAP_TIME}", f"missing: {GAP_SECONDS}"]
    save_text(task_directory / "solutions/review.txt", "\n".join(lines))
