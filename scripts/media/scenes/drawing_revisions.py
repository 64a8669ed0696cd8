"""Generate two photocopied revisions of a dense electrical plan. Symbol positions are shuffled between revisions."""

import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from distortion import simulate_photocopy
from drawing import FOREGROUND_COLOR, Box, Point, build_centered_box, convert_polar_to_point
from file_output import save_image, save_json
from page_layout import PAGE_COLOR, Page


class RoomRow(NamedTuple):
    top: int
    depth_m: float
    has_doors_at_bottom: bool


class Symbol(NamedTuple):
    name: str
    is_round: bool
    stroke_count: int
    has_crossbar: bool
    outlet_count: int


PIXELS_PER_METER = 36
PLAN_LEFT = 90
BUILDING_LENGTH_M = 31.2
FIRST_ROOM_NUMBER, ROOMS_PER_ROW = 101, 8
ROOM_WIDTHS_M = (3.4, 3.5, 3.6, 3.8, 3.9, 4.1, 4.3, 4.6)
ROOM_ROWS = [
    RoomRow(128, 3.8, True),
    RoomRow(295, 3.6, False),
    RoomRow(472, 4.0, True),
    RoomRow(646, 3.7, False),
]
FLOOR_MATERIALS = {"F1": "carpet", "F2": "vinyl", "F3": "tile", "F4": "carpet"}
SYMBOLS = [
    Symbol("Single socket", True, 1, False, 1),
    Symbol("Twin socket", True, 2, False, 2),
    Symbol("Fused spur", True, 1, True, 0),
    Symbol("Twin fused spur", True, 2, True, 0),
    Symbol("Data point", False, 1, False, 0),
    Symbol("Twin data point", False, 2, False, 0),
]
SINGLE_SOCKET, TWIN_SOCKET = SYMBOLS[:2]


@dataclass(frozen=True)
class Room:
    width_m: float
    finish_code: str
    is_hinged_left: bool
    symbols: tuple[Symbol, ...]

    @property
    def outlet_count(self) -> int:
        return sum(symbol.outlet_count for symbol in self.symbols)


def generate_rooms(rng: random.Random) -> dict[int, Room]:
    """Return the rooms of the first revision, keyed by room number."""
    rooms = {}
    for row_index in range(len(ROOM_ROWS)):
        for column_index, width_m in enumerate(rng.sample(ROOM_WIDTHS_M, ROOMS_PER_ROW)):
            symbols = tuple(rng.choices(SYMBOLS, (4, 5, 2, 2, 2, 2), k=rng.randint(8, 12)))
            finish_code = rng.choice(list(FLOOR_MATERIALS))
            is_hinged_left = rng.random() < 0.5
            number = FIRST_ROOM_NUMBER + row_index * ROOMS_PER_ROW + column_index
            rooms[number] = Room(width_m, finish_code, is_hinged_left, symbols)
    return rooms


def revise_rooms(rng: random.Random, original_rooms: dict[int, Room]) -> dict[int, Room]:
    """Return a copy of `original_rooms` with some symbols, hinges, finishes and widths changed."""
    rooms = dict(original_rooms)
    for number in rng.sample(list(rooms), 18):
        removed_count = rng.choice((0, 1, 1, 2))
        retained_symbols = rooms[number].symbols[removed_count:]
        rooms[number] = replace(rooms[number], symbols=(*retained_symbols, rng.choice(SYMBOLS)))
    for number in rng.sample(list(rooms), 5):
        rooms[number] = replace(rooms[number], is_hinged_left=not rooms[number].is_hinged_left)
    for number in rng.sample(list(rooms), 4):
        other_codes = [code for code in FLOOR_MATERIALS if code != rooms[number].finish_code]
        rooms[number] = replace(rooms[number], finish_code=rng.choice(other_codes))
    for number, width_delta_m in {103: 0.1, 104: -0.1, 122: -0.1, 123: 0.1}.items():
        rooms[number] = replace(rooms[number], width_m=round(rooms[number].width_m + width_delta_m, 1))
    return rooms


def draw_symbol(page: Page, wall_point: Point, direction_degrees: float, symbol: Symbol) -> None:
    origin = convert_polar_to_point(wall_point, 3, direction_degrees)

    def convert_local_to_page(normal_offset: float, tangent_offset: float) -> Point:
        axis_point = convert_polar_to_point(origin, normal_offset, direction_degrees)
        return convert_polar_to_point(axis_point, tangent_offset, direction_degrees + 90)

    if symbol.is_round:
        outline = [
            convert_polar_to_point(origin, 6.5, direction_degrees + angle) for angle in range(-90, 91, 15)
        ]
    else:
        outline = [convert_local_to_page(0, -6.5), convert_local_to_page(7, 0), convert_local_to_page(0, 6.5)]
    stroke_offsets = (0,) if symbol.stroke_count == 1 else (-2, 2)
    for offset in stroke_offsets:
        page.draw_line([convert_local_to_page(2, offset), convert_local_to_page(12, offset)])
    page.draw_polygon(outline, "white")
    page.draw_line([*outline, outline[0]])
    if symbol.has_crossbar:
        page.draw_line([convert_local_to_page(12, -4), convert_local_to_page(12, 4)])


def draw_ceiling_grid(page: Page, box: Box) -> None:
    """Fill `box` with a grid. It is diagonal so that no line resembles a symbol's stroke or crossbar."""
    left, top, right, bottom = box
    width, height = right - left, bottom - top
    for x_offset in range(-round(height), round(width), 23):
        y_offsets = max(-x_offset, 0), min(height, width - x_offset)
        page.draw_line([(left + x_offset + y, top + y) for y in y_offsets], line_width=0.6)
        page.draw_line([(right - x_offset - y, top + y) for y in y_offsets], line_width=0.6)


def draw_door(page: Page, center: Point, is_hinged_left: bool, y_direction: int) -> None:
    """Draw a door opening and its swing arc. The door opens up the page if `y_direction` is -1, down if 1."""
    x, y = center
    page.draw_rectangle(build_centered_box(center, 28, 6), PAGE_COLOR)
    hinge = (x - 14 if is_hinged_left else x + 14, y)
    arc_points = []
    for opening_angle in range(0, 91, 10):
        angle = opening_angle if is_hinged_left else 180 - opening_angle
        arc_points.append(convert_polar_to_point(hinge, 28, -y_direction * angle))
    page.draw_line([*arc_points, hinge])


def draw_room(
    page: Page, rng: random.Random, number: int, room: Room, box: Box, has_door_at_bottom: bool
) -> None:
    left, top, right, bottom = box
    center_x = (left + right) / 2
    # `y_direction` is the sign of the y axis from the door's wall toward the back wall.
    back_wall_y, door_wall_y, y_direction = (top, bottom, -1) if has_door_at_bottom else (bottom, top, 1)
    draw_ceiling_grid(page, box)
    page.draw_rectangle(box, None, FOREGROUND_COLOR, 1.7)
    page.draw_centered_text((center_x, back_wall_y - y_direction * 48), str(number), 13, font_name="bold")
    page.draw_centered_text(
        (center_x, back_wall_y - y_direction * 64), room.finish_code, 11, font_name="mono"
    )
    draw_door(page, (center_x, door_wall_y), room.is_hinged_left, y_direction)

    # Each slot is a point on a wall and the direction, in degrees, in which a symbol there points.
    slots = []
    for x, direction_degrees in ((left, 0), (right, 180)):
        slots += [((x, top + 28 + index * 19.5), direction_degrees) for index in range(5)]
    slots += [((center_x + offset, back_wall_y), 90 * y_direction) for offset in (-30, -10, 10, 30)]
    slots += [((center_x + offset, door_wall_y), -90 * y_direction) for offset in (-30, 30)]
    shuffled_slots = rng.sample(slots, len(slots))
    for symbol, (wall_point, direction_degrees) in zip(room.symbols, shuffled_slots, strict=False):
        draw_symbol(page, wall_point, direction_degrees, symbol)

    desk_center = center_x + rng.uniform(-12, 12), back_wall_y - y_direction * rng.uniform(82, 88)
    page.draw_rectangle(build_centered_box(desk_center, rng.uniform(30, 46), 14), None, FOREGROUND_COLOR, 0.7)
    page.draw_centered_text((center_x, back_wall_y + y_direction * 11), f"{room.width_m * 1000:.0f}", 11)


def build_plan_page(rooms: dict[int, Room], revision: str, note: str) -> Page:
    rng = random.Random(revision)
    footer = f"Drawing A-101, issue {revision}. {note}"
    page = Page("Fenwick Road health centre: small power", footer, landscape=True)
    for row_index, (top, depth_m, has_doors_at_bottom) in enumerate(ROOM_ROWS):
        left, bottom = PLAN_LEFT, top + depth_m * PIXELS_PER_METER
        page.draw_text((PLAN_LEFT - 8, (top + bottom) / 2), f"{depth_m * 1000:.0f}", 11, anchor="rm")
        if has_doors_at_bottom:
            plan_right = PLAN_LEFT + BUILDING_LENGTH_M * PIXELS_PER_METER
            corridor_box = (PLAN_LEFT, bottom, plan_right, ROOM_ROWS[row_index + 1].top)
            page.draw_rectangle(corridor_box, None, FOREGROUND_COLOR, 1.7)
            page.draw_text((PLAN_LEFT + 8, bottom + 15), "Corridor", 11)
        first_number = FIRST_ROOM_NUMBER + row_index * ROOMS_PER_ROW
        for number in range(first_number, first_number + ROOMS_PER_ROW):
            right = left + rooms[number].width_m * PIXELS_PER_METER
            draw_room(page, rng, number, rooms[number], (left, top, right, bottom), has_doors_at_bottom)
            left = right
    for index, symbol in enumerate(SYMBOLS):
        draw_symbol(page, (PLAN_LEFT + 10 + index * 170, 826), 90, symbol)
        page.draw_text((PLAN_LEFT + 24 + index * 170, 818), symbol.name, 13)
    finish_legend = ", ".join(f"{code} {material}" for code, material in FLOOR_MATERIALS.items())
    page.draw_text(
        (PLAN_LEFT, 843),
        f"Floors: {finish_legend}. Diagonals are the ceiling grid. Dimensions are in millimetres. Do not scale.",
        13,
    )
    return page


def compute_floor_area(rooms: dict[int, Room], material: str) -> float:
    """Return the total area, in square meters, of the rooms whose floor is `material`."""
    areas = []
    for number, room in rooms.items():
        if FLOOR_MATERIALS[room.finish_code] == material:
            row = ROOM_ROWS[(number - FIRST_ROOM_NUMBER) // ROOMS_PER_ROW]
            areas.append(room.width_m * row.depth_m)
    return round(sum(areas), 2)


def compute_answer(old_rooms: dict[int, Room], new_rooms: dict[int, Room]) -> dict[str, object]:
    def find_changed_rooms(field_name: str) -> list[int]:
        return [
            number
            for number, room in new_rooms.items()
            if getattr(room, field_name) != getattr(old_rooms[number], field_name)
        ]

    outlet_deltas = {
        number: room.outlet_count - old_rooms[number].outlet_count for number, room in new_rooms.items()
    }
    return {
        "resized_rooms": find_changed_rooms("width_m"),
        "refinished_rooms": find_changed_rooms("finish_code"),
        "rehung_doors": find_changed_rooms("is_hinged_left"),
        "more_outlets": [number for number, delta in outlet_deltas.items() if delta > 0],
        "fewer_outlets": [number for number, delta in outlet_deltas.items() if delta < 0],
        "single_sockets": sum(room.symbols.count(SINGLE_SOCKET) for room in new_rooms.values()),
        "twin_sockets": sum(room.symbols.count(TWIN_SOCKET) for room in new_rooms.values()),
        "carpet_m2": compute_floor_area(new_rooms, "carpet"),
        "vinyl_m2": compute_floor_area(new_rooms, "vinyl"),
    }


def generate_task_files(task_directory: Path) -> None:
    rng = random.Random(8)
    old_rooms = generate_rooms(rng)
    new_rooms = revise_rooms(rng, old_rooms)
    revisions = [
        (old_rooms, "B", "For tender."),
        (new_rooms, "C", "For construction. Redrafted; outlets rearranged to suit furniture."),
    ]
    for seed, (rooms, revision, note) in enumerate(revisions):
        photocopy = simulate_photocopy(build_plan_page(rooms, revision, note).image, seed)
        save_image(task_directory / f"workspace/a101-issue-{revision.lower()}.png", photocopy)
    save_json(task_directory / "solutions/changes.json", compute_answer(old_rooms, new_rooms))
