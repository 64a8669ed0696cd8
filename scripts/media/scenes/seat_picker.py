"""Generate a theater seating plan with pillars, an aisle and seats numbered from right to left."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from drawing import FOREGROUND_COLOR, Canvas, build_centered_box
from file_output import save_csv, save_image, save_json


class PriceBand(NamedTuple):
    name: str
    price: int
    color: str


PILLAR_CODE = "#"
# The stage is at the top. A letter is a key of PRICE_BANDS. A pillar consumes a seat number and a space does not.
ROW_LAYOUTS = {
    "A": "  sss sss  ",
    "B": " sppp ppps ",
    "C": "ssppp pppss",
    "D": "ss#pp ppsss",
    "E": "rrrss sss#r",
    "F": " rrss ssrr ",
    "H": "   rs sss  ",
}
PRICE_BANDS = {
    "p": PriceBand("Premium", 32, "#e9b44c"),
    "s": PriceBand("Standard", 24, "#7fb7d9"),
    "r": PriceBand("Restricted view", 15, "#c5c9c0"),
}
BOOKINGS = [
    ("B-301", "Marguerite Oyelaran", "m.oyelaran@post.example", "C4 C5", "paid"),
    ("B-302", "Tobias Wrenfield", "twrenfield@mail.example", "A1 A2 A3", "paid"),
    ("B-303", "Anneke Dalgaard", "anneke.d@post.example", "D6 D7", "cancelled"),
    ("B-304", "Rafael Quintanar", "rquintanar@mail.example", "E10 F8", "held"),
    ("B-305", "Sunniva Achterberg", "sunniva@post.example", "D7 B2", "paid"),
    ("B-306", "Cormac Ballantyne", "cormac.b@mail.example", "H1 H2", "refunded"),
]


def iter_numbered_cells(row_layout: str) -> Iterator[tuple[int, int, str]]:
    """Yield (seat number, column index, code) for each seat or pillar in `row_layout`, from right to left."""
    cells = [(column_index, code) for column_index, code in enumerate(row_layout) if code != " "]
    for seat_number, (column_index, code) in enumerate(reversed(cells), 1):
        yield seat_number, column_index, code


def draw_seating_plan() -> Canvas:
    canvas = Canvas(900, 720)
    canvas.draw_centered_text((450, 30), "Lantern Studio: seating plan", 24, font_name="bold")
    canvas.draw_rectangle((230, 64, 670, 108), "#33373c")
    canvas.draw_centered_text((450, 85), "STAGE", 20, "white")
    for row_index, (row_letter, row_layout) in enumerate(ROW_LAYOUTS.items()):
        y = 160 + row_index * 62
        canvas.draw_centered_text((70, y), row_letter, 22, font_name="bold")
        for seat_number, column_index, code in iter_numbered_cells(row_layout):
            center = (150 + column_index * 60, y)
            if code == PILLAR_CODE:
                canvas.draw_circle(center, 20, FOREGROUND_COLOR)
                continue
            seat_box = build_centered_box(center, 48, 46)
            canvas.draw_rectangle(seat_box, PRICE_BANDS[code].color, FOREGROUND_COLOR, 1, 8)
            canvas.draw_centered_text(center, str(seat_number), 19)
    for index, band in enumerate(PRICE_BANDS.values()):
        swatch_box = build_centered_box((90 + index * 210, 620), 28, 28)
        canvas.draw_rectangle(swatch_box, band.color, FOREGROUND_COLOR, 1, 6)
        canvas.draw_text((112 + index * 210, 620), f"{band.name} £{band.price}", 17)
    canvas.draw_circle((760, 620), 14, FOREGROUND_COLOR)
    canvas.draw_text((782, 620), "Pillar", 17)
    canvas.draw_text((76, 674), "Seats beside the aisle cost £2 more in rows A to C.", 17)
    return canvas


def compute_expected_seats() -> dict[str, dict[str, object]]:
    """Return the position, price and booking state of each seat, keyed by seat id."""
    booked_seat_ids = set()
    for *_, seat_ids, status in BOOKINGS:
        if status in ("paid", "held"):
            booked_seat_ids.update(seat_ids.split())
    seats = {}
    for row_index, (row_letter, row_layout) in enumerate(ROW_LAYOUTS.items()):
        for seat_number, column_index, code in iter_numbered_cells(row_layout):
            if code == PILLAR_CODE:
                continue
            seat_id = f"{row_letter}{seat_number}"
            has_aisle_surcharge = row_index <= 2 and column_index in (4, 6)
            seats[seat_id] = {
                "row": row_index,
                "column": column_index,
                "price": PRICE_BANDS[code].price + (2 if has_aisle_surcharge else 0),
                "taken": seat_id in booked_seat_ids,
            }
    return seats


def generate_task_files(task_directory: Path) -> None:
    save_image(task_directory / "workspace/plan.png", draw_seating_plan().render_image().quantize(64))
    save_csv(task_directory / "workspace/bookings.csv", "booking,name,email,seats,status", BOOKINGS)
    save_json(task_directory / "verifiers/truth.json", compute_expected_seats())
