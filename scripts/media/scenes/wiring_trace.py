"""Generate a photocopied PDF of three wiring diagrams with crossing wires, later change notices and a work log."""

import random
from datetime import date
from pathlib import Path
from typing import NamedTuple

from distortion import simulate_photocopy
from drawing import FOREGROUND_COLOR, Point, convert_polar_to_point
from file_output import save_csv, save_pdf
from page_layout import PAGE_COLOR, Page


class LogEntry(NamedTuple):
    entry_date: date
    notice_number: int
    text: str
    swaps_wires: bool


class WiringDiagram(NamedTuple):
    """A drawn diagram. In both mappings, a wire is identified by the name of its source (left) endpoint."""

    page: Page
    destination_by_wire: dict[str, str]
    wire_by_ferrule: dict[str, str]


FOOTER_TEMPLATE = "Bottle washer BW-2, input wiring. Sheet {} of 5. Wires that cross are not joined."
WIRE_COUNT = 24
ROW_SPACING, COLUMN_SPACING = 30, 12.5
INPUTS = [f"I{number}" for number in range(WIRE_COUNT)]
PINS = [f"J2-{letter}" for letter in "ABCDEFGHJKLMNPQRSTUVWXYZ"]
TERMINALS = [f"TB-{number}" for number in range(21, 21 + WIRE_COUNT)]
DEVICES = [
    f"{prefix}-{first_number + offset}"
    for prefix, first_number in {"LS": 10, "PS": 20, "TS": 30, "ZS": 40, "FS": 50, "PE": 60}.items()
    for offset in range(4)
]
# (title, sources, destinations, ferrule letters)
DIAGRAM_SPECS = [
    ("Controller to cabinet socket J2", INPUTS, PINS, "AB"),
    ("Plug J2 to junction box", PINS, TERMINALS, "CDEF"),
    ("Junction box to field devices", TERMINALS, DEVICES, "GHKM"),
]
# Notice number -> the two ferrules, or two terminals, whose wires swap destinations.
CHANGE_NOTICES = {
    207: ("TB-22", "TB-37"), 209: ("C", "E"), 211: ("TB-24", "TB-35"), 212: ("A", "B"), 215: ("TB-37", "TB-30"),
    216: ("G", "K"), 219: ("TB-21", "TB-28"), 220: ("D", "F"), 223: ("TB-30", "TB-43"), 224: ("H", "M"),
}  # fmt: skip
WORK_LOG = [
    LogEntry(date(2025, 9, 8), 209, "done and tested", True),
    LogEntry(date(2025, 9, 22), 216, "done and tested", True),
    LogEntry(date(2025, 10, 6), 211, "permit refused, not started", False),
    LogEntry(date(2025, 10, 20), 215, "done and tested", True),
    LogEntry(date(2025, 11, 3), 220, "done, on trial", True),
    LogEntry(date(2025, 11, 17), 212, "done and tested", True),
    LogEntry(date(2026, 1, 12), 223, "done and tested", True),
    LogEntry(date(2026, 1, 26), 220, "trial failed, put back as drawn", True),
    LogEntry(date(2026, 2, 9), 224, "splices ordered, awaits shutdown", False),
    LogEntry(date(2026, 2, 23), 207, "done and tested (held over from August)", True),
    LogEntry(date(2026, 3, 9), 219, "wires labelled ready, not yet moved", False),
]


def choose_ferrule_position(rng: random.Random, route: list[Point], occupied_points: list[Point]) -> Point:
    """Return a random point on a vertical segment of `route`, away from all `occupied_points`.

    `occupied_points` includes every wire corner, so a ferrule occludes only straight segments.
    """
    while True:
        segment_index = rng.choice((1, 3, 5))
        (x, start_y), (_, end_y) = route[segment_index : segment_index + 2]
        y = rng.uniform(start_y, end_y)
        if all(abs(x - other_x) > 20 or abs(y - other_y) > 22 for other_x, other_y in occupied_points):
            return x, y


def draw_paper_defects(page: Page, rng: random.Random) -> None:
    """Draw creases that interrupt the wires, and ring stains and a stamp outline that cross them.

    Each stroke is narrower than the spacing between wires.
    """
    for left in range(170, 800, 120):
        top_x, bottom_x = rng.sample((left, left + rng.uniform(240, 330)), 2)
        page.draw_line([(top_x, 100), (bottom_x, 850)], PAGE_COLOR, 2.6)
    for _ in range(4):
        stain_center = rng.uniform(330, 950), rng.uniform(230, 720)
        page.draw_circle(stain_center, rng.uniform(52, 66), None, FOREGROUND_COLOR, 1.3)
    stamp_center = rng.uniform(400, 880), rng.uniform(300, 640)
    stamp_corners = [
        convert_polar_to_point(stamp_center, 130, 35 + angle) for angle in (20, 160, 200, 340, 20)
    ]
    page.draw_line(stamp_corners, line_width=1.3)


def build_route(row_indices: list[int], vertical_segment_xs: list[float]) -> list[Point]:
    """Return the vertices of a wire with one horizontal segment in each of the four `row_indices`."""
    x_values = [150, *vertical_segment_xs, 1120]
    route = []
    for segment_index, row_index in enumerate(row_indices):
        y = 116 + ROW_SPACING * (row_index + segment_index / 4)
        route += [(x_values[segment_index], y), (x_values[segment_index + 1], y)]
    return route


def draw_endpoint_label(page: Page, left: float, right: float, y: float, text: str) -> None:
    page.draw_rectangle((left, y - 12, right, y + 12), "white", FOREGROUND_COLOR, 1.3)
    page.draw_centered_text(((left + right) / 2, y), text, 16, font_name="mono")


def build_wiring_diagram(
    page_number: int, title: str, sources: list[str], destinations: list[str], ferrules: str
) -> WiringDiagram:
    rng = random.Random(40 + page_number)
    page = Page(title, FOOTER_TEMPLATE.format(page_number), landscape=True)
    shuffled_destinations = rng.sample(destinations, WIRE_COUNT)
    # Every segment has a unique y or x coordinate, so wires cross but never overlap.
    last_rows = rng.sample(range(WIRE_COUNT), WIRE_COUNT)
    second_rows = rng.sample(range(WIRE_COUNT), WIRE_COUNT)
    third_rows = rng.sample(range(WIRE_COUNT), WIRE_COUNT)
    column_indices = rng.sample(range(3 * WIRE_COUNT), 3 * WIRE_COUNT)
    column_xs = [190 + COLUMN_SPACING * column_index for column_index in column_indices]
    routes, destination_by_wire, occupied_points = {}, {}, []
    for index, wire in enumerate(sources):
        row_indices = [index, second_rows[index], third_rows[index], last_rows[index]]
        route = build_route(row_indices, column_xs[3 * index : 3 * index + 3])
        routes[wire] = route
        occupied_points += route
        destination_by_wire[wire] = shuffled_destinations[last_rows[index]]
        page.draw_line(route, line_width=1.3)
        draw_endpoint_label(page, 60, 150, route[0][1], wire)
        draw_endpoint_label(page, 1120, 1220, route[-1][1], destination_by_wire[wire])
    draw_paper_defects(page, random.Random(page_number))
    wire_by_ferrule = dict(zip(ferrules, rng.sample(sources, len(ferrules)), strict=True))
    for ferrule, wire in wire_by_ferrule.items():
        position = choose_ferrule_position(rng, routes[wire], occupied_points)
        occupied_points.append(position)
        page.draw_circle(position, 9, "white", FOREGROUND_COLOR, 1.5)
        page.draw_centered_text(position, ferrule, 13, font_name="bold")
    return WiringDiagram(page, destination_by_wire, wire_by_ferrule)


def build_change_notices_page() -> Page:
    page = Page(
        "Change notices raised since sheets 1 to 3 were drawn", FOOTER_TEMPLATE.format(4), landscape=True
    )
    rows = [["Notice", "Change"]]
    for notice_number, (first_label, second_label) in CHANGE_NOTICES.items():
        if first_label in TERMINALS:
            description = f"Exchange the field-side wires at {first_label} and {second_label}"
        else:
            description = f"Cut and cross-splice at ferrules {first_label} and {second_label}"
        rows.append([f"ECN {notice_number}", description])
    page.add_table([200, 760], rows, row_height=44, font_size=19)
    page.add_paragraphs(
        "The field side of a terminal is the side drawn on sheet 3. A ferrule is a circled letter, on the vertical "
        "run that passes through its centre. To cross-splice is to join the controller side of each cut to the "
        "field side of the other. A notice is only a request: see the work log. The sheets have not been redrawn.",
        font_size=19,
    )
    return page


def build_work_log_page() -> Page:
    page = Page("Electricians' work log", FOOTER_TEMPLATE.format(5), landscape=True)
    for row_index, entry in enumerate(WORK_LOG):
        text = f"{entry.entry_date:%d %b %Y}    ECN {entry.notice_number} {entry.text}"
        page.draw_text((80 + row_index * 7 % 12, 140 + row_index * 60), text, 23, font_name="italic")
        page.draw_line([(60, 156 + row_index * 60), (1220, 156 + row_index * 60)])
    return page


def compute_current_connections(diagrams: list[WiringDiagram]) -> dict[str, str]:
    """Return the destination of each wire in `diagrams` after applying the swaps in WORK_LOG."""
    connections: dict[str, str] = {}
    wire_by_ferrule: dict[str, str] = {}
    for diagram in diagrams:
        connections |= diagram.destination_by_wire
        wire_by_ferrule |= diagram.wire_by_ferrule
    for entry in WORK_LOG:
        if entry.swaps_wires:
            labels = CHANGE_NOTICES[entry.notice_number]
            first_wire, second_wire = (wire_by_ferrule.get(label, label) for label in labels)
            connections[first_wire], connections[second_wire] = (
                connections[second_wire],
                connections[first_wire],
            )
    return connections


def generate_task_files(task_directory: Path) -> None:
    diagrams = [build_wiring_diagram(page_number, *spec) for page_number, spec in enumerate(DIAGRAM_SPECS, 1)]
    pages = [diagram.page for diagram in diagrams]
    pages += [build_change_notices_page(), build_work_log_page()]
    photocopies = [
        simulate_photocopy(page.image.resize((2880, 2034)), seed) for seed, page in enumerate(pages)
    ]
    save_pdf(task_directory / "workspace/wiring.pdf", photocopies)
    connections = compute_current_connections(diagrams)
    rows = []
    for input_name in INPUTS:
        pin = connections[input_name]
        terminal = connections[pin]
        rows.append([input_name, pin, terminal, connections[terminal]])
    save_csv(task_directory / "solutions/io.csv", "input,pin,terminal,device", rows)
