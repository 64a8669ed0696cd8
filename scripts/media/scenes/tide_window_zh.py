"""Generate a port guide PDF in which a shoal sets a ship's minimum tide height and a bridge sets its maximum."""

import math
from itertools import pairwise
from pathlib import Path

from drawing import FOREGROUND_COLOR
from file_output import save_json, save_pdf
from page_layout import Page, Plot
from timeline import format_timestamp

FOOTER_TEMPLATE = "鹭屿港进港资料 第{}页 共3页"
DRAFT_M = 5.0
KEEL_TO_MAST_M = 23.0
MIN_UNDER_KEEL_CLEARANCE_M = 0.5
MIN_OVERHEAD_CLEARANCE_M = 1.0
# The bridge clearance is measured from a water level that is BRIDGE_DATUM_M above chart datum.
BRIDGE_CLEARANCE_M, BRIDGE_DATUM_M = 19.2, 4.6
GANTRY_HEIGHT_M = 1.2
NORTH_CHANNEL_DEPTHS_M = [6.8, 5.9, 5.1, 4.8, 5.6, 6.4]
SOUTH_CHANNEL_DEPTHS_M = [6.2, 5.3, 4.4, 3.9, 4.7, 5.8]
SILT_DEPTH_M = 0.4


def compute_tide_height(elapsed_hours: float) -> float:
    """Return the tide height in meters, `elapsed_hours` after 00:00 on 17 September."""
    semidiurnal_component = 1.75 * math.cos((elapsed_hours - 4.3) / 12.42 * math.tau)
    diurnal_component = 0.3 * math.cos((elapsed_hours - 3) / 24.84 * math.tau)
    return 2.5 + semidiurnal_component + diurnal_component


def build_tide_curves_page() -> Page:
    page = Page("潮汐曲线（潮高自海图基准面起算）", FOOTER_TEMPLATE.format(1))
    for day_index, top in enumerate((160, 720)):
        plot = Plot(page, (90, top, 858, top + 450), (0, 24), (0, 5))
        plot.draw_x_axis({hour: str(hour) for hour in range(25)})
        plot.draw_y_axis(range(6), [tick_index / 5 for tick_index in range(25)])
        plot.draw_axis_titles("时（北京时间）", f"2026年9月{17 + day_index}日  潮高（米）")
        hours = [step / 10 for step in range(241)]
        points = [(hour, compute_tide_height(24 * day_index + hour)) for hour in hours]
        plot.draw_curve(points, "#14539a", show_markers=False)
    return page


def draw_channel(page: Page, name: str, depths_m: list[float], y_direction: int) -> None:
    """Draw a channel and its depth labels: north of the island if `y_direction` is -1, south if 1."""
    for offset in (110, 210):
        y = 445 + y_direction * offset
        page.draw_dashed_line([(150, 445 + y_direction * (offset - 90)), (260, y), (1125, y)], "#8a2a7a", 2)
    page.draw_centered_text((300, 445 + y_direction * 190), name, 18, "#8a2a7a")
    for index, depth_m in enumerate(depths_m):
        position = (330 + index * 140, 445 + y_direction * (150 + index % 2 * 22))
        page.draw_centered_text(position, str(depth_m), 19, font_name="italic")
    # Depths outside the channel.
    for index, depth_m in enumerate((2.1, 1.4, 2.8, 3.1)):
        position = (350 + index * 190, 445 + y_direction * (250 + index * 9))
        page.draw_centered_text(position, f"{depth_m + y_direction / 10:.1f}", 19, font_name="italic")


def build_nautical_chart_page() -> Page:
    page = Page("航道示意图（水深单位：米，自海图基准面起算）", FOOTER_TEMPLATE.format(2), landscape=True)
    page.draw_rectangle((60, 110, 1220, 780), "#d9ecf7", FOREGROUND_COLOR)
    page.draw_ellipse((380, 385, 760, 505), "#eadfb8", FOREGROUND_COLOR)
    page.draw_centered_text((570, 445), "鹭屿", 22)
    page.draw_rectangle((1130, 110, 1220, 780), "#eadfb8", FOREGROUND_COLOR)
    page.draw_centered_text((1175, 445), "码头", 20)
    page.draw_centered_text((110, 445), "锚地", 20)
    draw_channel(page, "北航道", NORTH_CHANNEL_DEPTHS_M, -1)
    draw_channel(page, "南航道", SOUTH_CHANNEL_DEPTHS_M, 1)
    page.draw_rectangle((950, 110, 966, 780), "#777777")
    page.draw_text((974, 135), "鹭屿大桥", 18)
    page.draw_text((974, 365), "北孔净高 21.5", 18)
    page.draw_text((974, 525), f"南孔净高 {BRIDGE_CLEARANCE_M}", 18)
    page.cursor_y = 812
    page.add_paragraphs(
        f"虚线之间为航道。桥梁净高自设计最高通航水位起算，该水位在海图基准面以上 {BRIDGE_DATUM_M} 米。"
    )
    return page


def build_notices_page() -> Page:
    page = Page("船舶资料与航行通告", FOOTER_TEMPLATE.format(3))
    ship_rows = [
        ["船名", "状态", "吃水（米）", "龙骨至桅顶（米）"],
        ["海顺 16", "满载", 5.6, 24.5],
        ["海顺 18", "压载", 3.4, KEEL_TO_MAST_M],
        ["海顺 18", "满载", DRAFT_M, KEEL_TO_MAST_M],
    ]
    page.add_table([190, 170, 190, 234], ship_rows, row_height=42, font_size=18)
    page.add_heading("港章摘录")
    page.add_paragraphs(
        f"富余水深不得小于吃水的 {MIN_UNDER_KEEL_CLEARANCE_M / DRAFT_M:.0%}，按所经航道内的最浅水深核算。"
        f"桅顶与桥梁之间至少留 {MIN_OVERHEAD_CLEARANCE_M} 米。",
        font_size=18,
    )
    page.add_heading("航行通告")
    page.add_paragraphs(
        "第 81 号：9月10日至9月25日，北航道疏浚施工，禁止通航。",
        "第 83 号：南航道发现沉船，最浅水深 3.0 米。",
        f"第 84 号：9月18日至9月30日，大桥南孔悬挂检修桁车，净高减少 {GANTRY_HEIGHT_M} 米。",
        f"第 86 号：沉船已清除，第 83 号通告撤销。经复测，南航道全线水深比图示减少 {SILT_DEPTH_M} 米。",
        "第 87 号：9月19日起，南航道夜间单向通航。",
        font_size=18,
    )
    return page


def find_tide_windows(min_tide_m: float, max_tide_m: float) -> list[dict[str, str]]:
    """Return the HH:MM intervals on 18 September in which the tide is between `min_tide_m` and `max_tide_m`."""
    tide_heights = [compute_tide_height(24 + minute / 60) for minute in range(1440)]
    is_passable_by_minute = [min_tide_m <= height <= max_tide_m for height in tide_heights]
    transition_times = []
    # The False padding closes any window that touches midnight.
    for minute, (was_passable, is_passable) in enumerate(pairwise([False, *is_passable_by_minute, False])):
        if was_passable != is_passable:
            transition_times.append(format_timestamp(minute * 60)[:5])
    start_times, end_times = transition_times[::2], transition_times[1::2]
    return [{"start": start, "end": end} for start, end in zip(start_times, end_times, strict=True)]


def generate_task_files(task_directory: Path) -> None:
    page_images = [
        build_tide_curves_page().render_scan(),
        build_nautical_chart_page().render_scan(),
        build_notices_page().render_scan(-0.5),
    ]
    save_pdf(task_directory / "workspace/port.pdf", page_images)
    min_depth_m = round(min(SOUTH_CHANNEL_DEPTHS_M) - SILT_DEPTH_M, 1)
    min_tide_m = DRAFT_M + MIN_UNDER_KEEL_CLEARANCE_M - min_depth_m
    max_mast_elevation_m = BRIDGE_CLEARANCE_M + BRIDGE_DATUM_M - GANTRY_HEIGHT_M - MIN_OVERHEAD_CLEARANCE_M
    air_draft_m = KEEL_TO_MAST_M - DRAFT_M
    max_tide_m = round(max_mast_elevation_m - air_draft_m, 1)
    answer = {
        "channel": "南航道",
        "depth_m": min_depth_m,
        "min_tide_m": min_tide_m,
        "max_tide_m": max_tide_m,
        "windows": find_tide_windows(min_tide_m, max_tide_m),
    }
    save_json(task_directory / "solutions/plan.json", answer)
