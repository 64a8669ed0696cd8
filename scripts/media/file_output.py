"""Deterministic writers for text, JSON, CSV, image, PDF and video files."""

import csv
import json
import subprocess
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from drawing import Canvas
from PIL import Image

FPS = 10


def _create_parent_directory(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)


def save_text(path: Path, text: str) -> None:
    _create_parent_directory(path)
    path.write_text(text + "\n", "utf-8")


def save_json(path: Path, value: object) -> None:
    save_text(path, json.dumps(value, ensure_ascii=False))


def save_csv(path: Path, header: str, rows: Iterable[Sequence[object]]) -> None:
    _create_parent_directory(path)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(","), *rows])


def save_image(path: Path, image: Image.Image) -> None:
    _create_parent_directory(path)
    image.save(path, quality=70, optimize=True)


def save_pdf(path: Path, page_images: Sequence[Image.Image]) -> None:
    """Write `page_images` as a PDF without a text layer, so that an agent must read it visually."""
    first_image, *other_images = page_images
    # Pillow encodes 1-bit images with CCITT fax compression, which accepts no JPEG options.
    jpeg_options = {} if first_image.mode == "1" else {"quality": 45, "optimize": True}
    _create_parent_directory(path)
    first_image.save(
        path,
        save_all=True,
        append_images=other_images,
        resolution=164,
        creationDate=None,
        modDate=None,
        **jpeg_options,
    )


def save_canvas_video(
    path: Path, duration_seconds: float, draw_frame: Callable[[float], Canvas], fps: int = FPS
) -> None:
    """Encode the canvases that `draw_frame(time)` returns as H.264, with the `veryfast` preset."""
    save_video(path, duration_seconds, lambda time: draw_frame(time).render_image(), fps, preset="veryfast")


def save_video(
    path: Path,
    duration_seconds: float,
    render_frame: Callable[[float], Image.Image],
    fps: int = FPS,
    crf: int = 26,
    preset: str = "slow",
) -> None:
    """Encode the images that `render_frame(time)` returns as H.264."""
    width, height = render_frame(0).size
    command = (
        f"ffmpeg -v error -y -f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {fps} -i - "
        f"-c:v libx264 -preset {preset} -crf {crf} -g {15 * fps} -threads 1 -pix_fmt yuv420p -bitexact"
    )
    _create_parent_directory(path)
    with subprocess.Popen([*command.split(), path], stdin=subprocess.PIPE) as encoder:
        assert encoder.stdin
        for frame_index in range(round(duration_seconds * fps)):
            encoder.stdin.write(render_frame(frame_index / fps).tobytes())
    if encoder.returncode:
        raise SystemExit(f"ffmpeg exited with status {encoder.returncode} while writing {path}")
