"""Lookup and serving of untrusted stored files, isolated from the site's origin."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import PurePosixPath

import msgspec
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.http import content_disposition_header

from grading.evidence.schema import Evidence, Media
from grading.verdicts import JudgeTranscript
from tasks_app import blobs

MAX_TEXT_FILE_BYTES = 16 * 2**20
MAX_FILENAME_CHARACTERS = 120
# The display formats that are shown beside a rubric's reference files.
COMPARABLE_FORMATS = ("image", "video")
_TEXT_FORMATS = ("html", "table", "markdown", "text")
# The first pattern that matches applies.
_MIME_PATTERN_BY_DISPLAY_FORMAT = {
    "image": r"image/(png|jpeg|gif|webp|avif|bmp|svg\+xml)",
    "video": r"video/(mp4|webm|ogg|quicktime)",
    "audio": r"audio/(mpeg|mp4|ogg|wav|x-wav|webm|flac)",
    "pdf": r"application/pdf",
    "html": r"text/html",
    "table": r"text/(csv|tab-separated-values)",
    "markdown": r"text/markdown",
    "text": r"text/[\w.+-]+|application/([\w.-]+\+)?(json|jsonl|xml|yaml|toml|sql|javascript|x-sh)",
}
# `sandbox` gives a document an opaque origin and disables scripts and forms. The other directives block fetches.
_SANDBOX_CSP = (
    "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; media-src 'self'"
)
_FRAMING_CSP = "frame-ancestors 'self'"
_RANGE_HEADER_PATTERN = re.compile(r"bytes=(?=\d|-\d)(\d{0,18})-(\d{0,18})")
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x1f\x7f]")


def _get_base_mime_type(media: Media) -> str:
    return media.mime.partition(";")[0].strip().lower()


def get_display_format(media: Media) -> str:
    """Return the format in which `media` is displayed, such as "image", or "" if it is download-only."""
    mime_type = _get_base_mime_type(media)
    for display_format, pattern in _MIME_PATTERN_BY_DISPLAY_FORMAT.items():
        if re.fullmatch(pattern, mime_type):
            return display_format
    return ""


def read_media_text(media: Media | None) -> str:
    """Return the content of a text or SVG file, or "" if it is binary, missing or over MAX_TEXT_FILE_BYTES."""
    if media is None or media.size > MAX_TEXT_FILE_BYTES:
        return ""
    if get_display_format(media) not in _TEXT_FORMATS and "svg" not in _get_base_mime_type(media):
        return ""
    try:
        return blobs.get(media.digest).decode("utf-8-sig", "replace")
    except FileNotFoundError:
        return ""


def iter_evidence_media(evidence: Evidence) -> Iterator[Media]:
    """Yield the files of the artifacts, labeled with the artifact names, and then those of the steps."""
    for artifact in evidence.artifacts:
        if artifact.media:
            yield msgspec.structs.replace(artifact.media, label=artifact.name)
    for step in evidence.steps:
        yield from step.media


def iter_transcript_media(transcript: JudgeTranscript) -> Iterator[Media]:
    """Yield the files that were sent to the judge."""
    for message in transcript.messages:
        for part in iter_message_parts(message.get("content")):
            if isinstance(part, Media):
                yield part


def iter_message_parts(content: object) -> Iterator[object]:
    """Yield each part of a judge message's `content`: text as str, a file as Media, others unchanged."""
    parts = content if isinstance(content, list) else [content]
    for part in parts:
        match part:
            case {"type": "media", "digest": str(), "mime": str(), "size": int()}:
                yield msgspec.convert(part, Media)
            case {"type": "text", "text": str(text)}:
                yield text
            case _:
                yield part


def get_media_or_404(digest: str, *sources: Iterable[Media]) -> Media:
    """Return the first file in `sources` that has `digest`."""
    for media in chain(*sources):
        if media.digest == digest:
            return media
    raise Http404


def read_blob_or_404(digest: str) -> bytes:
    try:
        return blobs.get(digest)
    except FileNotFoundError:
        raise Http404 from None


def serve_media(request: HttpRequest, media: Media) -> HttpResponse:
    """Serve `media` inline, or as an attachment if it is download-only or the query has `download`.

    The caller must have checked that `request.user` may read the file.
    """
    display_format = get_display_format(media)
    is_attachment = not display_format or "download" in request.GET
    response = _build_range_response(read_blob_or_404(media.digest), request.headers.get("Range", ""))
    response["Content-Type"] = _get_served_content_type(media, display_format)
    response["Content-Disposition"] = content_disposition_header(is_attachment, _build_filename(media)) or ""
    if display_format == "pdf":
        # Browsers do not start their PDF viewer, which has its own origin, inside a sandbox.
        response["Content-Security-Policy"] = _FRAMING_CSP
    else:
        response["Content-Security-Policy"] = f"{_SANDBOX_CSP}; {_FRAMING_CSP}"
    response["X-Frame-Options"] = "SAMEORIGIN"
    response["X-DNS-Prefetch-Control"] = "off"
    response["Cache-Control"] = "private, max-age=3600"
    response["Accept-Ranges"] = "bytes"
    # Prevents compression by GZipMiddleware, which would invalidate the byte ranges.
    response["Content-Encoding"] = "identity"
    return response


def _get_served_content_type(media: Media, display_format: str) -> str:
    if display_format == "html":
        return "text/html; charset=utf-8"
    if display_format in _TEXT_FORMATS:
        return "text/plain; charset=utf-8"
    return _get_base_mime_type(media) if display_format else "application/octet-stream"


def _build_filename(media: Media) -> str:
    filename = _CONTROL_CHARACTER_PATTERN.sub("", PurePosixPath(media.label).name)
    return filename[-MAX_FILENAME_CHARACTERS:] or media.digest[:12]


def _build_range_response(content: bytes, range_header: str) -> HttpResponse:
    """Respond with the part of `content` that `range_header` selects, or with all of it."""
    size = len(content)
    byte_range = _parse_range_header(range_header, size)
    if byte_range is None:
        return HttpResponse(content)
    first, last = byte_range
    if first > last:
        return HttpResponse(status=416, headers={"Content-Range": f"bytes */{size}"})
    headers = {"Content-Range": f"bytes {first}-{last}/{size}"}
    return HttpResponse(content[first : last + 1], status=206, headers=headers)


def _parse_range_header(range_header: str, size: int) -> tuple[int, int] | None:
    """Return the offsets of the first and last requested byte in a file of `size` bytes.

    Only a single range is supported, which is what media players request. For any other header the result
    is None: HTTP allows a server to ignore it.
    """
    match = _RANGE_HEADER_PATTERN.fullmatch(range_header)
    if not match:
        return None
    first, last = match.groups()
    if not first:
        suffix_length = int(last)
        return max(size - suffix_length, 0), size - 1
    if not last:
        return int(first), size - 1
    if int(last) < int(first):
        return None
    return int(first), min(int(last), size - 1)
