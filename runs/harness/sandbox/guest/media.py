"""Conversion of images, PDF pages and video frames to JPEGs of a size that models accept.

The body of a result with images has one caption for each image under `labels`.
"""

import io
import json
import math
import re
import subprocess
from pathlib import Path

from .protocol import GuestOperationError, JsonObject, OperationResult
from .workspace import require_file

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff"}
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".flv", ".wmv"}
MAX_IMAGE_SIDE_PIXELS = 1280
JPEG_QUALITY = 75
MAX_FRAMES = 64
MAX_PDF_PAGES = 20
MAX_STDERR_CHARACTERS = 500


def read_media(
    path: str,
    media_type: str,
    max_frames: int,
    fps: float,
    start_time: float,
    end_time: float | None,
    screen_size: str | None,
) -> OperationResult:
    """Implement ReadMedia: return an image, the pages of a PDF or frames of a video as JPEGs."""
    file_path = require_file(path)
    suffix = file_path.suffix.lower()
    max_side_pixels = _parse_max_side_pixels(screen_size)
    if media_type == "pdf" or (media_type == "auto" and suffix == ".pdf"):
        return read_pdf(file_path, pages=None, max_side_pixels=max_side_pixels)
    if media_type == "video" or (media_type == "auto" and suffix in VIDEO_SUFFIXES):
        return _read_video(file_path, min(max_frames, MAX_FRAMES), fps, start_time, end_time, max_side_pixels)
    return read_image(file_path, max_side_pixels)


def read_image(path: Path, max_side_pixels: int = MAX_IMAGE_SIDE_PIXELS) -> OperationResult:
    """Return an image as one JPEG: rotated by its EXIF orientation, downscaled and flattened onto white."""
    from PIL import Image, ImageOps

    original_image = Image.open(path)
    image = (ImageOps.exif_transpose(original_image) or original_image).convert("RGBA")
    metadata = {"width": image.width, "height": image.height, "format": path.suffix.lower()}
    summary = f"An image of {image.width}x{image.height} pixels."
    image.thumbnail((max_side_pixels, max_side_pixels))
    if image.width != metadata["width"]:
        summary += f" It is shown at {image.width}x{image.height}; crop it to see detail."
    opaque_image = Image.new("RGB", image.size, "white")
    opaque_image.paste(image, mask=image)
    jpeg_buffer = io.BytesIO()
    opaque_image.save(jpeg_buffer, "JPEG", quality=JPEG_QUALITY)
    body = _build_media_body("image", metadata, summary, labels=[path.name])
    return OperationResult(body, [jpeg_buffer.getvalue()])


def read_pdf(path: Path, pages: str | None, max_side_pixels: int = MAX_IMAGE_SIDE_PIXELS) -> OperationResult:
    """Return one JPEG for each of the first MAX_PDF_PAGES pages that `pages` selects, such as `1,4-6`."""
    pdf_info = _capture_command_output("pdfinfo", path)
    page_count = int(re.findall(rb"^Pages: +(\d+)", pdf_info, re.MULTILINE)[-1])
    requested_pages = _parse_page_numbers(pages, page_count)
    rendered_pages = requested_pages[:MAX_PDF_PAGES]
    options = ["-jpeg", "-jpegopt", f"quality={JPEG_QUALITY}", "-scale-to", max_side_pixels]
    images = [
        _capture_command_output("pdftoppm", *options, "-f", page, "-l", page, path) for page in rendered_pages
    ]
    summary = f"A PDF of {page_count} pages. Shown: {', '.join(map(str, rendered_pages))}."
    if len(requested_pages) > MAX_PDF_PAGES:
        summary += " Use Read with `pages` for the others."
    labels = [f"{path.name}, page {page}" for page in rendered_pages]
    return OperationResult(_build_media_body("pdf", {"page_count": page_count}, summary, labels), images)


def _parse_max_side_pixels(screen_size: str | None) -> int:
    """Return the larger dimension of a `screen_size` such as `640x360`, at most MAX_IMAGE_SIDE_PIXELS."""
    dimensions = [int(digits) for digits in re.findall(r"[1-9]\d+", screen_size or "")]
    return min(max(dimensions, default=MAX_IMAGE_SIDE_PIXELS), MAX_IMAGE_SIDE_PIXELS)


def _parse_page_numbers(pages: str | None, page_count: int) -> list[int]:
    """Return the sorted page numbers, from 1 to `page_count`, that `pages` selects. The default is all."""
    page_ranges = pages if pages and pages != "all" else "1-"
    page_numbers: set[int] = set()
    for page_range in page_ranges.split(","):
        match = re.fullmatch(r"\s*(\d+)\s*(-\s*(\d*))?\s*", page_range)
        if not match:
            raise GuestOperationError(f"`{pages}` is not a list of pages such as 3, 1-5 or 1,4-6")
        start_digits, range_suffix, end_digits = match.groups()
        first_page = int(start_digits)
        last_page = int(end_digits or page_count) if range_suffix else first_page
        page_numbers.update(range(max(first_page, 1), min(last_page, page_count) + 1))
    if not page_numbers:
        raise GuestOperationError(f"The PDF has {page_count} pages, and `{pages}` names none of them")
    return sorted(page_numbers)


def _read_video(
    path: Path, max_frames: int, fps: float, start_time: float, end_time: float | None, max_side_pixels: int
) -> OperationResult:
    """Return `fps` frames per second from `start_time` on, until `end_time` or `max_frames` is reached."""
    metadata = _probe_video(path)
    stop_time = min(math.inf if end_time is None else end_time, metadata["duration_s"] or math.inf)
    if start_time >= stop_time:
        limit_description = "end_time is" if stop_time == end_time else "the video ends at"
        raise GuestOperationError(
            f"Nothing to show from {start_time:g}s, as {limit_description} {stop_time:g}s"
        )
    images = _extract_video_frames(path, max_frames, fps, start_time, stop_time, max_side_pixels)
    time_offsets = [round(start_time + index / fps, 3) for index in range(len(images))]
    summary = f"{len(images)} frames, {fps:g} a second from {start_time:g}s."
    if start_time + len(images) / fps < stop_time < math.inf:
        last_time_offset = max(time_offsets, default=start_time)
        summary += f" They end at {last_time_offset:g}s; change start_time or fps to see the rest."
    labels = [f"{path.name} at {time_offset:g}s" for time_offset in time_offsets]
    return OperationResult(_build_media_body("video", metadata, summary, labels), images)


def _extract_video_frames(
    path: Path, max_frames: int, fps: float, start_time: float, stop_time: float, max_side_pixels: int
) -> list[bytes]:
    """Decode frames as JPEGs with ffmpeg. `stop_time` is infinite if the duration is unknown."""
    # With round=up, each frame is the one displayed at its labeled time, not half a period later.
    fps_filter = f"fps={fps}:start_time=0:round=up"
    scale_filter = (
        f"scale='min({max_side_pixels},iw)':'min({max_side_pixels},ih)':force_original_aspect_ratio=decrease"
    )
    command: list[object] = ["ffmpeg", "-v", "error", "-threads", 2, "-ss", start_time, "-i", path]
    if stop_time < math.inf:
        command += ["-t", stop_time - start_time]
    command += ["-vf", f"{fps_filter},{scale_filter}", "-frames:v", max_frames]
    command += ["-threads", 1, "-q:v", 4, "-pix_fmt", "yuvj420p", "-f", "mjpeg", "-"]
    mjpeg_stream = _capture_command_output(*command)
    # Each JPEG extends from a start-of-image marker to the next end-of-image marker.
    return re.findall(rb"\xff\xd8.*?\xff\xd9", mjpeg_stream, re.DOTALL)


def _probe_video(path: Path) -> JsonObject:
    """Return the duration, frame rate, dimensions and codec of the first video stream."""
    options = ["-v", "error", "-of", "json", "-show_format", "-show_streams", "-select_streams", "v:0"]
    probe_output = json.loads(_capture_command_output("ffprobe", *options, path))
    if not probe_output["streams"]:
        raise GuestOperationError(f"{path} holds no video")
    stream = probe_output["streams"][0]
    rate_numerator, rate_denominator = map(int, stream["r_frame_rate"].split("/"))
    duration_seconds = float(stream.get("duration") or probe_output["format"].get("duration") or 0)
    return {
        "duration_s": duration_seconds or None,
        "fps": round(rate_numerator / rate_denominator, 2) if rate_denominator else None,
        "width": stream.get("width"),
        "height": stream.get("height"),
        "codec": stream.get("codec_name"),
    }


def _capture_command_output(*command: object) -> bytes:
    """Run `command` and return its standard output. Raise GuestOperationError if it fails."""
    process = subprocess.run([str(argument) for argument in command], capture_output=True)
    if process.returncode:
        stderr_tail = process.stderr.decode(errors="replace")[-MAX_STDERR_CHARACTERS:].strip()
        raise GuestOperationError(f"{command[0]} failed: {stderr_tail}")
    return process.stdout


def _build_media_body(media_type: str, metadata: JsonObject, summary: str, labels: list[str]) -> JsonObject:
    return {"media_type": media_type, "metadata": metadata, "text_summary": summary, "labels": labels}
