"""Generate four slated clips for a short advertisement, a music track and an image of the director's notes."""

import math
import subprocess
from functools import partial
from pathlib import Path
from typing import NamedTuple

from drawing import FOREGROUND_COLOR, Canvas, build_centered_box
from file_output import FPS, save_canvas_video, save_image, save_json, save_text
from timeline import format_timestamp


class Clip(NamedTuple):
    scene_number: int
    take_number: int
    start_timecode_seconds: int


class Shot(NamedTuple):
    """A segment of a clip in the final edit. A `frame_step` of 2 doubles the speed, and -1 reverses it."""

    clip_name: str
    start_time: int
    end_time: int
    frame_step: int


CLIP_SECONDS, SLATE_SECONDS, FREEZE_SECONDS = 12, 2, 1.5
CLIPS = {
    "C0041": Clip(2, 1, 36_252),
    "C0042": Clip(2, 2, 36_297),
    "C0043": Clip(1, 1, 36_415),
    "C0044": Clip(3, 1, 36_530),
}
SHOTS = [Shot("C0043", 3, 6, 1), Shot("C0042", 4, 10, 2), Shot("C0044", 7, 9, -1)]
SCENE_BACKGROUND_COLORS = {1: "#cfe5f2", 2: "#f2dfc4", 3: "#d5e8cf"}


def draw_frame(clip: Clip, time: float) -> Canvas:
    scene_number, take_number, start_timecode_seconds = clip
    canvas = Canvas(480, 270, SCENE_BACKGROUND_COLORS[scene_number], scale=1)
    canvas.draw_rectangle((0, 170 + scene_number * 12 - take_number * 9, 480, 270), "#7d7468")
    for post_index in range(6):
        x = (post_index * 97 - time * 23 * scene_number) % 582 - 50
        canvas.draw_rectangle((x, 60 + post_index * 11 + scene_number * 9, x + 26, 200), "#8a9aa6")
    x, y = 40 + 33 * time + take_number * 12, 170 + 14 * math.sin(time * 2 + scene_number)
    for wheel_offset in (-36, 36):
        canvas.draw_circle((x + wheel_offset, y + 24), 24, None, FOREGROUND_COLOR, 5)
    bicycle_points = [(x - 36, y + 24), (x - 12, y - 12), (x + 26, y - 12), (x, y + 24), (x - 36, y + 24)]
    canvas.draw_line(bicycle_points, "#c62828", 6)
    canvas.draw_line([(x + 36, y + 24), (x + 22, y - 28), (x + 36, y - 30)], "#c62828", 6)
    if time < SLATE_SECONDS:
        canvas.draw_rectangle(build_centered_box((240, 120), 280, 150), "#151515")
        canvas.draw_centered_text((240, 86), "KESTREL BIKES", 22, "white")
        canvas.draw_centered_text(
            (240, 144), f"SCENE {scene_number}  TAKE {take_number}", 28, "white", "bold"
        )
    timecode = f"{format_timestamp(start_timecode_seconds + time)}:{round(time * FPS) % FPS:02}"
    canvas.draw_rectangle((160, 240, 320, 268), "black")
    canvas.draw_centered_text((240, 254), timecode, 21, "white", "mono")
    return canvas


def format_timecode_range(shot: Shot) -> str:
    clip_start = CLIPS[shot.clip_name].start_timecode_seconds
    start = format_timestamp(clip_start + shot.start_time)
    end = format_timestamp(clip_start + shot.end_time)
    return f"{start}:00 to {end}:00"


def draw_notes() -> Canvas:
    lines = [
        ("Kestrel teaser. Burnt-in timecodes; the out frame is not used.", False),
        (f"1.  Sc 1, {format_timecode_range(SHOTS[0])}. Up from black over 1 s.", False),
        ("2.  Sc 2 take 1, 10:04:16:00 to 10:04:22:00", True),
        (f"     Wobbly! Take 2, {format_timecode_range(SHOTS[1])}, double speed.", False),
        (f"3.  Sc 3, {format_timecode_range(SHOTS[2])}, played backwards.", False),
        ("4.  Cut to black for 2 s.", True),
        (f"     No: freeze on the frame that 3 ends on, for {FREEZE_SECONDS} s.", False),
        ("Straight cuts. Music from its start, under it all,", False),
        ("fading to nothing over the freeze.", False),
    ]
    canvas = Canvas(900, 560, "#fdf8dc")
    for row_index, (text, has_strikethrough) in enumerate(lines):
        y = 50 + row_index * 56
        canvas.draw_line([(0, y + 18), (900, y + 18)], "#b9cbe0")
        canvas.draw_text((36, y), text, 23, "#1d3a8a", font_name="italic")
        if has_strikethrough:
            canvas.draw_line([(76, y + 3), (80 + len(text) * 12.4, y - 2)], "#1d3a8a", 2.5)
    return canvas


def save_music(path: Path) -> None:
    audio_source = "aevalsrc='0.4*sin(2*PI*t*220*pow(2,mod(floor(t*2)*5,12)/12))':d=14:s=16000"
    command = ["ffmpeg", "-v", "error", "-y", "-f", "lavfi", "-i", audio_source, "-b:a", "24k", "-bitexact"]
    subprocess.run([*command, path], check=True)


def compute_expected_frames() -> list[list[tuple[str, int]]]:
    """Return the (clip name, frame index) pairs of each shot, followed by those of the freeze frame."""
    segments = []
    for shot in SHOTS:
        frame_indices = range(shot.start_time * FPS, shot.end_time * FPS)[:: shot.frame_step]
        segments.append([(shot.clip_name, frame_index) for frame_index in frame_indices])
    last_frame = segments[-1][-1]
    segments.append([last_frame] * round(FREEZE_SECONDS * FPS))
    return segments


def build_edit_command(duration_seconds: float) -> str:
    """Return the ffmpeg command line of the reference solution."""
    effects = [
        "fade=in:d=1",
        f"setpts=PTS/2,fps={FPS}",
        f"reverse,tpad=stop_mode=clone:stop_duration={FREEZE_SECONDS}",
    ]
    filter_chains = []
    for index, (shot, effect) in enumerate(zip(SHOTS, effects, strict=True)):
        trim_filter = f"trim={shot.start_time}:{shot.end_time}"
        filter_chains.append(f"[{index}]{trim_filter},setpts=PTS-STARTPTS,{effect}[v{index}]")
    filter_chains += [
        "[v0][v1][v2]concat=3",
        f"[3]atrim=0:{duration_seconds},afade=out:st={duration_seconds - FREEZE_SECONDS}:d={FREEZE_SECONDS}",
    ]
    inputs = " ".join(f"-i rushes/{shot.clip_name}.mp4" for shot in SHOTS)
    options = f'-filter_complex "{";".join(filter_chains)}" -r {FPS} -preset ultrafast'
    return f"ffmpeg -v error {inputs} -i music.m4a {options} teaser.mp4"


def generate_task_files(task_directory: Path) -> None:
    for clip_name, clip in CLIPS.items():
        clip_path = task_directory / f"workspace/rushes/{clip_name}.mp4"
        save_canvas_video(clip_path, CLIP_SECONDS, partial(draw_frame, clip))
    save_image(task_directory / "workspace/notes.jpg", draw_notes().render_image())
    save_music(task_directory / "workspace/music.m4a")
    segments = compute_expected_frames()
    save_json(task_directory / "verifiers/truth.json", segments)
    frame_count = sum(len(segment) for segment in segments)
    save_text(task_directory / "solutions/edit.sh", build_edit_command(frame_count / FPS))
