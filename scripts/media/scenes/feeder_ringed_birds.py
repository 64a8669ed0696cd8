"""Generate a video of a bird feeder.

The birds differ only in their leg rings, which are visible once per visit. They change perches and displace each other.
"""

import random
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from distortion import project_to_frame, simulate_camera
from drawing import FOREGROUND_COLOR, Canvas, Point, build_centered_box
from file_output import save_json, save_text, save_video
from PIL import Image, ImageFilter
from timeline import Interval, interpolate_point

FRAME_SIZE = (960, 540)
DURATION_SECONDS = 80
FLIGHT_SECONDS = 0.5
STAND_SECONDS = 0.5
BIRD_SCALE = 0.8
FEEDER_X = 480
RING_COLORS = {"R": "#e5231b", "B": "#1763f0", "Y": "#ffd900", "W": "#ffffff"}
COMMON_RING_CODES = ["RB", "BR", "YW", "WY", "BY", "RW", "WB", "RY"]
RARE_RING_CODE = "YB"
PERCHES = [(x, y) for y in (170, 325, 480) for x in (350, 610)]


class PerchInterval(NamedTuple):
    landing_time: float
    takeoff_time: float


@dataclass
class Visit:
    """One bird's path from entering the frame to leaving it.

    `ring_code` is empty for an unringed bird. The rings are visible for STAND_SECONDS from `stand_time`.
    """

    ring_code: str
    keyframes: dict[float, Point]
    perch_intervals: list[PerchInterval] = field(default_factory=list)
    stand_time: float = 0
    displacement_count: int = 0

    def add_flight(self, takeoff_time: float, destination: Point) -> None:
        landing_time, position = list(self.keyframes.items())[-1]
        if position in PERCHES:
            self.perch_intervals.append(PerchInterval(landing_time, takeoff_time))
        self.keyframes |= {takeoff_time: position, takeoff_time + FLIGHT_SECONDS: destination}

    def get_interval(self) -> Interval:
        """Return the times of the first landing and the last takeoff."""
        return round(self.perch_intervals[0].landing_time, 1), round(self.perch_intervals[-1].takeoff_time, 1)

    def is_standing(self, time: float) -> bool:
        return 0 <= time - self.stand_time < STAND_SECONDS


def choose_offscreen_point(rng: random.Random) -> Point:
    return rng.choice((-110, 1070)), rng.uniform(60, 520)


def create_visit(
    rng: random.Random, time: float, occupants: dict[Point, Visit], visits: list[Visit]
) -> Visit:
    """Return a visit that starts offscreen at `time`, with a ring code that no bird in or near the frame has."""
    active_codes = set()
    for visit in visits:
        if max(visit.keyframes) > time - 1 or visit in occupants.values():
            active_codes.add(visit.ring_code)
    available_codes = [code for code in COMMON_RING_CODES if code not in active_codes]
    ring_code = rng.choice([*available_codes, ""])
    if len(visits) == 23:
        ring_code = RARE_RING_CODE
    return Visit(ring_code, {time: choose_offscreen_point(rng)})


def simulate_step(
    rng: random.Random, time: float, occupants: dict[Point, Visit], visits: list[Visit]
) -> None:
    """Make one bird arrive, change perch or leave at `time`, updating `occupants` and `visits` in place.

    A bird that flies to an occupied perch displaces its occupant.
    """
    idle_perches = [perch for perch, visit in occupants.items() if time - max(visit.keyframes) > 1.2]
    free_perches = [perch for perch in PERCHES if perch not in occupants]
    event_sample = rng.random()
    is_near_end = time > DURATION_SECONDS - 9
    if idle_perches and (event_sample < 0.12 or is_near_end):
        departing_visit = occupants.pop(rng.choice(idle_perches))
        departing_visit.add_flight(time, choose_offscreen_point(rng))
        return
    # A free perch has twice the weight of an occupied one.
    candidate_perches = free_perches * 2 + idle_perches
    if is_near_end or not candidate_perches:
        return
    target_perch = rng.choice(candidate_perches)
    source_perches = [perch for perch in idle_perches if perch != target_perch]
    if event_sample < 0.58 and source_perches:
        moving_visit = occupants.pop(rng.choice(source_perches))
    else:
        moving_visit = create_visit(rng, time, occupants, visits)
        visits.append(moving_visit)
    moving_visit.add_flight(time, target_perch)
    if displaced_visit := occupants.get(target_perch):
        moving_visit.displacement_count += 1
        if free_perches and rng.random() < 0.5:
            destination = rng.choice(free_perches)
            occupants[destination] = displaced_visit
        else:
            destination = choose_offscreen_point(rng)
        displaced_visit.add_flight(time + 0.3, destination)
    occupants[target_perch] = moving_visit


def simulate_visits() -> list[Visit]:
    rng = random.Random(3)
    occupants: dict[Point, Visit] = {}
    visits: list[Visit] = []
    time = 0.5
    while time < DURATION_SECONDS - 1:
        simulate_step(rng, time, occupants, visits)
        time = round(time + rng.choice((0.7, 0.8, 0.9, 1.0)), 1)
    assert not occupants
    for visit in visits:
        landing_time, takeoff_time = rng.choice(visit.perch_intervals)
        visit.stand_time = (
            round(rng.uniform(landing_time + 0.3, takeoff_time - STAND_SECONDS - 0.3), 1) - 0.05
        )
    return visits


def draw_background() -> Canvas:
    rng = random.Random(2)
    canvas = Canvas(*FRAME_SIZE, "#8fae82", scale=1)
    for _ in range(170):
        center = rng.uniform(0, 960), rng.uniform(0, 540)
        color = rng.choice(("#9cbd8c", "#b4c48a", "#c9c56c", "#748f72", "#86a67c"))
        canvas.draw_ellipse(build_centered_box(center, rng.uniform(50, 110), rng.uniform(30, 60)), color)
    canvas.image.paste(canvas.image.filter(ImageFilter.GaussianBlur(4)))
    for _, y in PERCHES:
        canvas.draw_line([(300, y + 3), (660, y + 3)], "#6b4a2b", 6)
    canvas.draw_rectangle((430, -20, 530, 510), "#d8c28d", "#37503a", 4, 12)
    for index in range(120):
        center = 441 + index * 37 % 79, 10 + index * 53 % 487
        canvas.draw_ellipse(build_centered_box(center, 8, 5), "#7a6844")
    return canvas


def draw_bird(canvas: Canvas, visit: Visit, time: float) -> None:
    x, y = interpolate_point(visit.keyframes, time)
    is_perched = any(start <= time <= end for start, end in visit.perch_intervals)
    is_standing = visit.is_standing(time)
    target_x = FEEDER_X if is_perched else interpolate_point(visit.keyframes, time + 0.01)[0]
    x_direction = 1 if target_x >= x else -1
    crouch_offset = 0 if is_standing else 40
    is_pecking = not is_standing and int((time - visit.stand_time) * 2.5) % 3 == 1
    head_offset = 22 if is_pecking else 0

    def convert_local_to_canvas(local_x: float, local_y: float) -> Point:
        """Convert from the bird's coordinates, in which x points forward and y up."""
        return x + BIRD_SCALE * x_direction * local_x, y - BIRD_SCALE * (local_y - crouch_offset)

    def draw_local_polygon(points: list[Point], color: str) -> None:
        canvas.draw_polygon([convert_local_to_canvas(*point) for point in points], color)

    def draw_local_ellipse(center: Point, width: float, height: float, color: str) -> None:
        box = build_centered_box(convert_local_to_canvas(*center), width * BIRD_SCALE, height * BIRD_SCALE)
        canvas.draw_ellipse(box, color)

    if is_standing:
        for leg_x in (-10, 12):
            canvas.draw_line(
                [convert_local_to_canvas(leg_x, 0), convert_local_to_canvas(leg_x, 50)], "#3c3c44", 3
            )
        for color_code, ring_y in zip(visit.ring_code, (30, 13), strict=False):
            ring_box = build_centered_box(convert_local_to_canvas(12, ring_y), 13, 13)
            canvas.draw_rectangle(ring_box, RING_COLORS[color_code], FOREGROUND_COLOR)
    # Tail, body and wing.
    draw_local_polygon([(-40, 86), (-100, 62), (-96, 50), (-36, 62)], "#4d5f6e")
    draw_local_ellipse((0, 78), 108, 72, "#d9cf63")
    draw_local_ellipse((-14, 88), 76, 40, "#66806a")
    if not is_perched:
        wing_tip_y = 165 if round(time * 10) % 2 else 20
        draw_local_polygon([(20, 95), (-50, wing_tip_y), (-40, 90)], "#4d5f6e")
    # Beak, head and cheek.
    beak_points = [(62, 122 - head_offset), (80, 114 - head_offset), (62, 108 - head_offset)]
    draw_local_polygon(beak_points, FOREGROUND_COLOR)
    canvas.draw_circle(convert_local_to_canvas(42, 116 - head_offset), 24 * BIRD_SCALE, FOREGROUND_COLOR)
    draw_local_ellipse((42, 109 - head_offset), 24, 15, "#f2f2ec")


def draw_frame(background: Canvas, visits: list[Visit], time: float) -> Canvas:
    """Draw the birds at `time`. Standing birds are drawn last, so that no crouching bird occludes their rings."""
    canvas = background.copy()
    for visit in sorted(visits, key=lambda visit: visit.is_standing(time)):
        if min(visit.keyframes) < time < max(visit.keyframes):
            draw_bird(canvas, visit, time)
    return canvas


def locate_standing_bird(visit: Visit) -> tuple[float, list[int]]:
    """Return a time at which the bird of `visit` is standing, and its bounding box in that video frame."""
    time = round(visit.stand_time + STAND_SECONDS / 2, 1)
    x, y = interpolate_point(visit.keyframes, time)
    left_extent, right_extent = (100, 80) if x < FEEDER_X else (80, 100)
    top_left = project_to_frame((x - BIRD_SCALE * left_extent, y - BIRD_SCALE * 140), FRAME_SIZE, time)
    bottom_right = project_to_frame((x + BIRD_SCALE * right_extent, y), FRAME_SIZE, time)
    return time, [round(coordinate) for coordinate in (*top_left, *bottom_right)]


def generate_task_files(task_directory: Path) -> None:
    background, visits = draw_background(), simulate_visits()

    def render_frame(time: float) -> Image.Image:
        return simulate_camera(draw_frame(background, visits, time).render_image(), time)

    save_video(task_directory / "workspace/feeder.mp4", DURATION_SECONDS, render_frame, crf=35)

    ringed_visits = [visit for visit in visits if visit.ring_code]
    visit_counts = Counter(visit.ring_code for visit in ringed_visits)
    assert [code for code, count in visit_counts.items() if count == 1] == [RARE_RING_CODE]
    displacement_counts = dict.fromkeys(visit_counts, 0)
    for visit in ringed_visits:
        displacement_counts[visit.ring_code] += visit.displacement_count
    rare_visit = next(visit for visit in visits if visit.ring_code == RARE_RING_CODE)
    portrait_time, portrait_box = locate_standing_bird(rare_visit)
    survey = {
        "visits": visit_counts,
        "unringed_visits": len(visits) - len(ringed_visits),
        "displacements": displacement_counts,
        "portrait": {"time_s": portrait_time, "box": portrait_box},
    }
    save_json(task_directory / "solutions/survey.json", survey)

    ground_truth = {
        "stands": round(rare_visit.stand_time, 2),
        "crouches": round(rare_visit.stand_time + STAND_SECONDS, 2),
        "box": portrait_box,
    }
    save_json(task_directory / "verifiers/truth.json", ground_truth)

    red_blue_intervals = [visit.get_interval() for visit in visits if visit.ring_code == "RB"]
    start, end = max(red_blue_intervals, key=lambda interval: interval[1] - interval[0])
    save_text(task_directory / "solutions/longest.txt", f"{start}-{end}")
