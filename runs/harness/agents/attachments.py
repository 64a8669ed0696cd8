"""Conversion of a task's attachments to prompt content.

Attachments come from the task, never from the agent, so they can be decoded outside the sandbox.
"""

import io

from runs.harness.blob_io import guess_mime_type
from runs.harness.tools.result import ImageContent

MAX_IMAGE_SIDE_PIXELS = 2048
MAX_IMAGE_BYTES = 3_000_000
MAX_TEXT_CHARACTERS = 200_000
JPEG_QUALITY = 85


def convert_attachment(file_name: str, content: bytes) -> ImageContent | str:
    """Return a raster image as ImageContent, and any other file as text to append to the prompt."""
    mime_type = guess_mime_type(file_name)
    if mime_type.startswith("image/") and mime_type != "image/svg+xml":
        return _build_image_content(file_name, content)
    if mime_type == "application/pdf" or b"\0" in content:
        return f"Attached: /workspace/{file_name} ({mime_type}, {len(content)} bytes). Open it with a tool."
    text = content.decode("utf-8-sig", errors="replace")
    truncation_note = "\n[The file goes on.]" if len(text) > MAX_TEXT_CHARACTERS else ""
    return f"Attached: {file_name}\n\n{text[:MAX_TEXT_CHARACTERS]}{truncation_note}"


def _build_image_content(file_name: str, content: bytes) -> ImageContent:
    """Return a PNG or JPEG within the limits unchanged, and convert any other image to a JPEG that is."""
    from PIL import Image, ImageOps

    image = Image.open(io.BytesIO(content))
    is_within_limits = max(image.size) <= MAX_IMAGE_SIDE_PIXELS and len(content) <= MAX_IMAGE_BYTES
    if image.format in ("PNG", "JPEG") and is_within_limits:
        return ImageContent(content, Image.MIME[image.format], label=file_name)
    oriented_image = ImageOps.exif_transpose(image).convert("RGBA")
    oriented_image.thumbnail((MAX_IMAGE_SIDE_PIXELS, MAX_IMAGE_SIDE_PIXELS))
    opaque_image = Image.new("RGB", oriented_image.size, "white")
    opaque_image.paste(oriented_image, mask=oriented_image)
    jpeg_buffer = io.BytesIO()
    opaque_image.save(jpeg_buffer, "JPEG", quality=JPEG_QUALITY)
    return ImageContent(jpeg_buffer.getvalue(), "image/jpeg", label=file_name)
