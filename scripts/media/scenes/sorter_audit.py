"""Generate a video of identical robots that carry hidden parcels, on paths that cross under two occluding walkways."""

import math
import random
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from distortion import simulate_camera
from drawing import FOREGROUND_COLOR, Canvas, Point, build_centered_box
from file_output import FPS, save_csv, save_video
from PIL import Image
from timeline import interpolate_point

DURATION_SECONDS = 76
PARCEL_COUNT = 28
ROBOT_RADIUS = 25
UNLOAD_SECONDS = 0.4
FRAME_TIMES = np.arange(DURATION_SECONDS * FPS) / FPS
WALKWAY_X_RANGES = [(335, 425), (635, 725)]
# Robots stop and turn only in these bays, where no walkway occludes them.
BAY_X_RANGES = [(160, 295), (465, 595), (765, 880)]
# Cage number -> the position at which a robot unloads into that cage.
DOCK_POSITIONS = {1: (230, 112), 2: (530, 112), 3: (820, 112), 4: (230, 428), 5: (530, 428), 6: (820, 428)}
ENTRY_LANE_Y = (175, 270, 365)
# Each route is a sequence of indices into BAY_X_RANGES.
BAY_ROUTES = ((1, 2), (2, 1), (2, 0, 1), (1, 2, 1), (1, 0, 2), (0, 2, 1))


@dataclass
class Trip:
    """One robot's path through the frame. If `cage_number` is None, the robot exits without unloading."""

    parcel_number: int
    cage_number: int | None
    keyframes: dict[float, Point] = field(default_factory=dict)
    unload_time: float = math.inf

    def compute_trajectory(self) -> np.ndarray:
        """Return the position at each of FRAME_TIMES, with shape (frames, 2). It is NaN outside the trip."""
        keyframe_times = list(self.keyframes)
        x_values, y_values = zip(*self.keyframes.values(), strict=True)
        x = np.interp(FRAME_TIMES, keyframe_times, x_values, left=np.nan, right=np.nan)
        y = np.interp(FRAME_TIMES, keyframe_times, y_values, left=np.nan, right=np.nan)
        return np.stack([x, y], axis=1)


def has_collision(trip: Trip, other_trajectories: np.ndarray) -> bool:
    offsets = other_trajectories - trip.compute_trajectory()
    distances = np.hypot(*offsets.T)
    return bool((distances < 2 * ROBOT_RADIUS + 2).any())


def try_add_segment(
    trip: Trip, destination: Point, speed: float, wait_seconds: float, other_trajectories: np.ndarray
) -> bool:
    """Append a straight, constant-speed segment to `trip`, followed by a stop of `wait_seconds`.

    Return False and leave `trip` unchanged if the segment ends too late or collides with `other_trajectories`.
    """
    previous_keyframes = trip.keyframes
    start_time, start_position = list(previous_keyframes.items())[-1]
    arrival_time = start_time + math.dist(start_position, destination) / speed + 0.01
    departure_time = arrival_time + wait_seconds
    trip.keyframes = previous_keyframes | {arrival_time: destination, departure_time: destination}
    if departure_time < DURATION_SECONDS - 1 and not has_collision(trip, other_trajectories):
        return True
    trip.keyframes = previous_keyframes
    return False


def choose_point_in_bay(rng: random.Random, bay_index: int) -> Point:
    return rng.uniform(*BAY_X_RANGES[bay_index]), rng.uniform(150, 390)


def try_route_trip(rng: random.Random, trip: Trip, start_time: float, other_trajectories: np.ndarray) -> bool:
    """Replace `trip.keyframes` with a random route, and return whether it is complete and collision-free."""

    def try_destinations(destinations: list[Point], wait_seconds: float) -> bool:
        for destination in destinations:
            if try_add_segment(trip, destination, rng.uniform(95, 190), wait_seconds, other_trajectories):
                return True
        return False

    lane_y, bay_route = rng.choice(ENTRY_LANE_Y), rng.choice(BAY_ROUTES)
    trip.keyframes = {start_time: (-30, lane_y)}
    if not try_add_segment(trip, (85, lane_y), 130, 1.2, other_trajectories):
        return False

    candidates_by_stop = []
    for bay_index in bay_route:
        candidates_by_stop.append([choose_point_in_bay(rng, bay_index) for _ in range(12)])
    # A decoy: the robot stops at a cage without unloading.
    if rng.random() < 0.6:
        decoy_cage_number = bay_route[-1] + rng.choice((1, 4))
        candidates_by_stop[-1] = [DOCK_POSITIONS[decoy_cage_number]] * 6
    for candidates in candidates_by_stop:
        wait_seconds = 1.0 if candidates[0] in DOCK_POSITIONS.values() else 0.1
        if not try_destinations(candidates, wait_seconds):
            return False

    if trip.cage_number is not None:
        if not try_destinations([DOCK_POSITIONS[trip.cage_number]] * 6, 1.0):
            return False
        trip.unload_time = max(trip.keyframes) - 0.7

    for _ in range(12):
        exit_point = (1000, rng.uniform(170, 370))
        if try_add_segment(trip, exit_point, rng.uniform(120, 190), 0, other_trajectories):
            return True
    return False


def generate_trips() -> list[Trip]:
    rng = random.Random(5)
    trips = []
    trajectories = np.empty((0, len(FRAME_TIMES), 2))
    for index, parcel_number in enumerate(rng.sample(range(1000, 10000), PARCEL_COUNT)):
        cage_number = None if index in (6, 13, 22) else rng.randint(1, 6)
        trip = Trip(parcel_number, cage_number)
        while True:
            start_time = 0.5 + index * 1.9 + rng.uniform(0, 1.8)
            if try_route_trip(rng, trip, start_time, trajectories):
                break
        trips.append(trip)
        trajectories = np.concatenate([trajectories, [trip.compute_trajectory()]])
    return trips


def draw_background() -> Canvas:
    rng = random.Random(1)
    canvas = Canvas(960, 540, "#85898e", scale=1)
    for _ in range(70):
        gray_level = rng.randint(112, 146)
        center = rng.uniform(0, 960), rng.uniform(0, 540)
        stain_box = build_centered_box(center, rng.uniform(30, 110), rng.uniform(30, 70))
        canvas.draw_ellipse(stain_box, "#" + f"{gray_level:x}" * 3)
    for center in ((250, 250), (500, 330), (560, 200), (810, 290)):
        canvas.draw_circle(center, ROBOT_RADIUS, "#74787e", "#4a4d52", 2)
    for cage_number, (x, dock_y) in DOCK_POSITIONS.items():
        cage_y = 52 if dock_y < 270 else 488
        canvas.draw_rectangle(build_centered_box((x, cage_y), 96, 64), "#2c2f34", "#d9b310", 3)
        canvas.draw_centered_text((x + 66, cage_y), str(cage_number), 28, "white", "bold")
    for lane_y in ENTRY_LANE_Y:
        canvas.draw_rectangle((0, lane_y - 34, 122, lane_y + 34), None, "#d9b310", 2)
    return canvas


def draw_robot(canvas: Canvas, trip: Trip, time: float) -> None:
    center = interpolate_point(trip.keyframes, time)
    canvas.draw_circle(center, ROBOT_RADIUS, "#70757c", "#3a3d42", 2)
    canvas.draw_rectangle(build_centered_box(center, 32, 28), "#8d9299", "#55595f", corner_radius=4)
    is_label_visible = 1.1 <= time - min(trip.keyframes) < 1.8
    if is_label_visible:
        canvas.draw_rectangle(build_centered_box(center, 54, 38), "#b88a58")
        canvas.draw_rectangle(build_centered_box(center, 50, 24), "white")
        canvas.draw_centered_text(center, str(trip.parcel_number), 19, FOREGROUND_COLOR, "mono")
    unload_progress = (time - trip.unload_time) / UNLOAD_SECONDS
    if 0 <= unload_progress < 1:
        x, y = center
        parcel_y = y + math.copysign(20 + 42 * unload_progress, y - 270)
        canvas.draw_rectangle(build_centered_box((x, parcel_y), 30, 22), "#9c8468", "#5d4326")


def draw_frame(background: Canvas, trips: list[Trip], time: float) -> Canvas:
    canvas = background.copy()
    for trip in trips:
        if min(trip.keyframes) <= time <= max(trip.keyframes):
            draw_robot(canvas, trip, time)
    for left, right in WALKWAY_X_RANGES:
        canvas.draw_rectangle((left, -5, right, 545), "#666b72", "#c9a515", 3)
        for y in range(0, 540, 30):
            canvas.draw_line([(left + 4, y), (right - 4, y)], "#50545a", 2)
    return canvas


def generate_task_files(task_directory: Path) -> None:
    background, trips = draw_background(), generate_trips()

    def render_frame(time: float) -> Image.Image:
        return simulate_camera(draw_frame(background, trips, time).render_image(), time)

    save_video(task_directory / "workspace/sorter.mp4", DURATION_SECONDS, render_frame, crf=35)
    rows = [(trip.parcel_number, trip.cage_number or "none") for trip in trips]
    save_csv(task_directory / "solutions/audit.csv", "parcel,cage", rows)
