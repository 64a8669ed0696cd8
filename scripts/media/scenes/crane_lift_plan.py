"""Generate a lift plan PDF whose site plan, load charts and schedule must be cross-referenced."""

import math
from pathlib import Path
from typing import NamedTuple

from drawing import FOREGROUND_COLOR, build_centered_box, convert_polar_to_point
from file_output import save_csv, save_pdf
from page_layout import Page, Plot


class Lift(NamedTuple):
    item: str
    weight_label: str
    net_weight_kg: int
    rigging_kg: int
    level_m: int
    radius_m: float
    bearing_degrees: int


FOOTER_TEMPLATE = "Tennant Street plant replacement. Lift plan LP-114, issue 3. Sheet {} of 3"
CRANE_POSITION = (440, 640)
PIXELS_PER_METER = 15
PICKUP_RADIUS_M, PICKUP_BEARING_DEGREES = 10.9, 262
HOOK_WEIGHT_KG = 350
LIFTS = {
    "A": Lift("Chiller", "5,400 kg", 5400, 250, 9, 15.0, 118),
    "B": Lift("Air handler", "2,300 kg", 2300, 150, 16, 19.0, 62),
    "C": Lift("Generator", "14,300 lb", 6486, 300, 0, 7.0, 172),
    "D": Lift("Cooling tower", "1,900 kg", 1900, 450, 23, 22.9, 103),
    "E": Lift("Transformer", "3,450 kg", 3450, 100, 0, 13.0, 8),
    "F": Lift("Flue section", "2,650 kg", 2650, 100, 16, 21.0, 141),
}
BOOM_COLORS = {22: "#1f6fb2", 30: "#d1701c", 38: "#2e8b57"}
# Boom length in meters -> rated capacity in tonnes at a radius of 8 m, 10 m, 12 m and so on.
FULLY_EXTENDED_CAPACITIES = {
    22: [13.4, 11.2, 9.4, 7.8, 6.5, 5.4, 4.5],
    30: [11.0, 9.6, 8.4, 7.2, 6.0, 5.0, 4.2, 3.6, 3.0, 2.5],
    38: [8.0, 7.4, 6.8, 6.2, 5.6, 5.1, 4.7, 4.2, 3.8, 3.3, 2.9],
}
HALF_EXTENDED_CAPACITIES = {
    22: [10.6, 8.4, 6.6, 5.2, 4.1, 3.2, 2.5],
    30: [9.0, 7.4, 5.8, 4.5, 3.6, 2.9, 2.2, 1.7, 1.3, 1.0],
    38: [6.8, 5.9, 5.0, 4.0, 3.1, 2.4, 1.8, 1.3, 0.9, 0.6, 0.4],
}


def build_site_plan_page() -> Page:
    page = Page("Site plan", FOOTER_TEMPLATE.format(1))
    page.draw_rectangle((90, 200, 800, 480), "#e4e1d8", FOREGROUND_COLOR, 2)
    page.draw_text((104, 222), "Main block (roofs at several levels)")
    page.draw_rectangle((70, 750, 830, 900), "#dddddd")
    page.draw_text((84, 880), "Tennant Street")
    page.draw_rectangle((500, 500, 530, 1000), "#cfe3f2")
    page.draw_text((538, 980), "Brick culvert")
    page.draw_dashed_line([(440, 150), (440, 1020)], "#777777")
    page.draw_centered_text((440, 136), "North", 14)
    for (x, y), label in ((CRANE_POSITION, "Slew centre P2"), ((290, 720), "Slew centre P1")):
        page.draw_circle((x, y), 10, "white", FOREGROUND_COLOR, 2)
        page.draw_line([(x - 16, y), (x + 16, y)])
        page.draw_line([(x, y - 16), (x, y + 16)])
        page.draw_text((x - 14, y + 22), label, 14, anchor="rm")
    pickup_point = convert_polar_to_point(
        CRANE_POSITION, PICKUP_RADIUS_M * PIXELS_PER_METER, PICKUP_BEARING_DEGREES
    )
    page.draw_rectangle(build_centered_box(pickup_point, 150, 40), "white", FOREGROUND_COLOR)
    page.draw_circle(pickup_point, 5, "#b3261e")
    page.draw_centered_text((pickup_point[0] - 156, pickup_point[1]), "Pick-up point, all lifts", 14)
    for lift_id, lift in LIFTS.items():
        x, y = convert_polar_to_point(CRANE_POSITION, lift.radius_m * PIXELS_PER_METER, lift.bearing_degrees)
        page.draw_circle((x, y), 5, "#b3261e")
        page.draw_text((x + 9, y - 12), lift_id, 19, "#b3261e", font_name="bold")
    for tick_index in range(5):
        x = 90 + tick_index * 5 * PIXELS_PER_METER
        page.draw_centered_text((x, 1080), f"{tick_index * 5} m", 14)
        if tick_index < 4:
            fill = "white" if tick_index % 2 else FOREGROUND_COLOR
            page.draw_rectangle((x, 1096, x + 5 * PIXELS_PER_METER, 1106), fill, FOREGROUND_COLOR)
    page.cursor_y = 1150
    page.add_paragraphs("Red dots with letters are set-down points. Reduced copy: use the scale bar.")
    return page


def build_load_charts_page() -> Page:
    page = Page("Rated capacity, mobile crane MC-60", FOOTER_TEMPLATE.format(2))
    page.draw_legend((330, 112), {f"{length} m boom": color for length, color in BOOM_COLORS.items()})
    charts = ((170, "half", HALF_EXTENDED_CAPACITIES, 12), (730, "fully", FULLY_EXTENDED_CAPACITIES, 14))
    for top, extension, capacity_table, max_tonnes in charts:
        plot = Plot(page, (100, top, 830, top + 440), (6, 30), (0, max_tonnes))
        plot.draw_x_axis({radius: str(radius) for radius in range(6, 31, 2)})
        plot.draw_y_axis(range(max_tonnes + 1), [tonnes + 0.5 for tonnes in range(max_tonnes)])
        plot.draw_axis_titles("Radius (m)", f"Tonnes, outriggers {extension} extended")
        for boom_length, capacities in capacity_table.items():
            points = [(8 + 2 * index, capacity) for index, capacity in enumerate(capacities)]
            plot.draw_curve(points, BOOM_COLORS[boom_length])
    return page


def build_schedule_page() -> Page:
    page = Page("Schedule and method", FOOTER_TEMPLATE.format(3))
    rows = [["Lift", "Item", "Net weight", "Rigging", "Set-down level"]]
    for lift_id, lift in LIFTS.items():
        rows.append([lift_id, lift.item, lift.weight_label, f"{lift.rigging_kg} kg", f"+{lift.level_m} m"])
    page.add_table([80, 220, 170, 140, 170], rows)
    page.add_heading("Method")
    page.add_paragraphs(
        f"1. Gross load is net weight, plus rigging, plus the {HOOK_WEIGHT_KG} kg hook block.",
        "2. Working radius is the greater of the pick-up and set-down radii, measured on plan from the slew "
        "centre, and rounded up to the next even metre.",
        "3. Use the 22 m boom for set-down levels up to +10 m, the 30 m boom up to +20 m, and the 38 m boom above.",
        "4. All outriggers are fully extended, except as noted below.",
        "5. A lift may go ahead if gross load is at most 80% of rated capacity at the working radius.",
    )
    page.add_heading("Issue record")
    page.add_paragraphs(
        "Issue 1: crane at P1.",
        "Issue 2: crane moved to P2, clear of the gas main.",
        "Issue 3: the east outriggers can be only half extended, because of the culvert. Use the half-extended "
        "chart for any lift that is set down east of the slew centre.",
    )
    return page


def select_boom_length(level_m: int) -> int:
    if level_m <= 10:
        return 22
    if level_m <= 20:
        return 30
    return 38


def generate_task_files(task_directory: Path) -> None:
    page_images = [
        build_site_plan_page().render_scan(),
        build_load_charts_page().render_scan(),
        build_schedule_page().render_scan(0.4),
    ]
    save_pdf(task_directory / "workspace/lift-plan.pdf", page_images)
    rows = []
    for lift_id, lift in LIFTS.items():
        working_radius_m = 2 * math.ceil(max(lift.radius_m, PICKUP_RADIUS_M) / 2)
        is_east_of_crane = lift.bearing_degrees < 90
        capacity_table = HALF_EXTENDED_CAPACITIES if is_east_of_crane else FULLY_EXTENDED_CAPACITIES
        capacity_tonnes = capacity_table[select_boom_length(lift.level_m)][(working_radius_m - 8) // 2]
        gross_tonnes = (lift.net_weight_kg + lift.rigging_kg + HOOK_WEIGHT_KG) / 1000
        decision = "go" if gross_tonnes <= 0.8 * capacity_tonnes else "stop"
        rows.append([lift_id, working_radius_m, gross_tonnes, capacity_tonnes, decision])
    save_csv(task_directory / "solutions/lifts.csv", "lift,radius_m,gross_t,capacity_t,decision", rows)
