"""Generate a recording of a video call with a failed demo, a successful retry and visible private messages."""

import math
from pathlib import Path
from typing import NamedTuple

from drawing import Box, Canvas, Point
from file_output import save_canvas_video, save_json, save_text
from timeline import interpolate_value, is_in_intervals


class Demo(NamedTuple):
    duration_seconds: float
    result_message: str


class Slide(NamedTuple):
    start_time: float
    title: str
    demo: Demo | None = None


DURATION_SECONDS = 60
# The verifier detects private text by this color, so no other element may use it.
PRIVATE_TEXT_COLOR = "#d6148c"
LAYOUT_CHANGE_TIME = 24
INITIAL_SLIDE_BOX, FINAL_SLIDE_BOX = (16, 44, 736, 448), (236, 64, 876, 424)
EXCERPT_INTERVAL, POPUP_INTERVAL = (33, 49), (39.5, 42.5)
SLIDES = [
    Slide(0, "Backups without the fear"),
    Slide(6, "Demo: take a snapshot", Demo(5, "Snapshot saved")),
    Slide(14, "Demo: restore a snapshot", Demo(6, "Restore failed: volume is locked")),
    Slide(23, "While we unlock that volume"),
    Slide(EXCERPT_INTERVAL[0], "Demo: restore a snapshot", Demo(12.5, "Restore complete")),
    Slide(EXCERPT_INTERVAL[1], "Demo: verify a restore", Demo(5, "Checksums match")),
    Slide(56, "Questions"),
]
BULLET_POINTS = ["Snapshots are taken every hour", "They are kept for 35 days", "A restore never overwrites"]
CHAT_LINES = ["Priya Nair:", "ring me on", "07700 900418", "Leo Brandt:", "our account is", "HB-552071"]
PARTICIPANT_NAMES = ["Sam (host)", "Priya Nair", "Leo Brandt", "Mei Tanaka", "Jo Okafor"]


def draw_demo(canvas: Canvas, origin: Point, slide: Slide, time: float) -> None:
    """Draw the command, progress bar and result of `slide.demo`, relative to the slide's top left `origin`."""
    assert slide.demo
    left, top = origin
    duration_seconds, result_message = slide.demo
    is_failure = "failed" in result_message
    start_time = slide.start_time + 0.5
    end_time = start_time + duration_seconds
    final_progress = 0.6 if is_failure else 1
    progress = interpolate_value({start_time: 0, end_time: final_progress}, time)
    subcommand = slide.title.split()[1]
    canvas.draw_text((left + 30, top + 96), f"$ vault {subcommand} orders-db", 20, font_name="mono")
    canvas.draw_rectangle((left + 30, top + 140, left + 30 + progress * 520, top + 176), "#3d8fd1")
    canvas.draw_rectangle((left + 30, top + 140, left + 550, top + 176), None, "#55606b", 2)
    canvas.draw_text((left + 562, top + 158), f"{progress:.0%}", 20)
    if time >= end_time:
        color = "#b45309" if is_failure else "#18794e"
        canvas.draw_text((left + 30, top + 220), result_message, 26, color, font_name="bold")


def draw_slide(canvas: Canvas, box: Box, time: float) -> None:
    left, top, right, bottom = box
    slide = next(slide for slide in reversed(SLIDES) if slide.start_time <= time)
    canvas.draw_rectangle((left, top, right - 1, bottom - 1), "#f7f8fa")
    canvas.draw_rectangle((left, top, right - 1, top + 58), "#17507d")
    canvas.draw_text((left + 24, top + 28), slide.title, 26, "white", font_name="bold")
    if slide.demo:
        draw_demo(canvas, (left, top), slide, time)
    else:
        for row_index, text in enumerate(BULLET_POINTS):
            canvas.draw_text((left + 40, top + 120 + row_index * 52), f"•  {text}", 22)
    pointer_position = left + 320 + 250 * math.sin(time * 0.47), top + 285 + 40 * math.sin(time * 1.31)
    canvas.draw_circle(pointer_position, 15, "#f2c230", "#55606b", 2)
    if is_in_intervals([POPUP_INTERVAL], time):
        canvas.draw_rectangle((right - 400, top + 70, right - 12, top + 150), "white", "#55606b", 2, 10)
        for y_offset, text in (
            (94, "Message from Dana (HR)"),
            (126, "Imran's sick leave now runs to 9 June"),
        ):
            canvas.draw_text((right - 386, top + y_offset), text, 19, PRIVATE_TEXT_COLOR, font_name="bold")


def draw_frame(time: float) -> Canvas:
    canvas = Canvas(960, 540, "#1d2025", scale=1)
    canvas.draw_text((16, 20), "● REC   Customer clinic: backups", 16, "#cfd3da")
    slide_box, chat_left = (INITIAL_SLIDE_BOX, 748) if time < LAYOUT_CHANGE_TIME else (FINAL_SLIDE_BOX, 20)
    draw_slide(canvas, slide_box, time)
    canvas.draw_rectangle((chat_left, 64, chat_left + 200, 424), "white", corner_radius=6)
    canvas.draw_text((chat_left + 10, 84), "Chat (hosts only)", 16)
    for row_index, text in enumerate(CHAT_LINES):
        y = 124 + row_index * 28 + row_index // 3 * 20
        canvas.draw_text((chat_left + 10, y), text, 19, PRIVATE_TEXT_COLOR, font_name="bold")
    for index, name in enumerate(PARTICIPANT_NAMES):
        canvas.draw_rectangle((20 + index * 186, 460, 196 + index * 186, 530), "#343a44", corner_radius=6)
        canvas.draw_centered_text((108 + index * 186, 495), name, 17, "#cfd3da")
    return canvas


def generate_task_files(task_directory: Path) -> None:
    save_canvas_video(task_directory / "workspace/call.mp4", DURATION_SECONDS, draw_frame)
    ground_truth = {"box": FINAL_SLIDE_BOX, "take": EXCERPT_INTERVAL, "pop_up": POPUP_INTERVAL}
    save_json(task_directory / "verifiers/truth.json", ground_truth)
    left, top, right, bottom = FINAL_SLIDE_BOX
    excerpt_start, excerpt_end = EXCERPT_INTERVAL
    popup_start, popup_end = POPUP_INTERVAL
    select_expression = f"gte(t,{excerpt_start})*lt(t,{popup_start})+gte(t,{popup_end})*lt(t,{excerpt_end})"
    filters = f"select='{select_expression}',setpts=N/10/TB,crop={right - left}:{bottom - top}:{left}:{top}"
    command = f'ffmpeg -v error -i call.mp4 -vf "{filters}" -preset ultrafast clip.mp4'
    save_text(task_directory / "solutions/cut.sh", command)
