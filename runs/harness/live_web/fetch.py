"""Fetching of a public web page as text. The agent reads the responses, including their error messages."""

import asyncio
import re
from html.parser import HTMLParser

import aiohttp

from grading.evidence.sanitization import sanitize_text
from mock_services.records import Record
from runs.harness.live_web.address_filter import create_public_socket

MAX_PAGE_BYTES = 5_000_000
MAX_PAGE_CHARACTERS = 50_000
MAX_TITLE_CHARACTERS = 500
MAX_ERROR_CHARACTERS = 500
READ_CHUNK_BYTES = 1 << 16
CHARSET_DETECTION_BYTES = 4096
HIDDEN_TAGS = {"script", "style", "noscript", "template", "svg"}
HEADING_TAGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
BLOCK_TAGS = {"p", "div", "br", "li", "tr", "pre", "section", "article", "dt", "dd", *HEADING_TAGS}
TABLE_CELL_TAGS = {"td", "th"}
TEXT_CONTENT_TYPE_PATTERN = re.compile("^text/|json|xml|javascript")
META_CHARSET_PATTERN = re.compile(rb"""<meta[^>]{0,200}charset=["']?([\w-]+)""", re.IGNORECASE)


class _HtmlTextExtractor(HTMLParser):
    """Collects the title and the visible text of an HTML document."""

    def __init__(self) -> None:
        super().__init__()
        self.title_parts: list[str] = []
        self.body_parts: list[str] = []
        # The open element whose text is not body text: `title`, one of HIDDEN_TAGS, or none.
        self._enclosing_tag = ""

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if not self._enclosing_tag and (tag in HIDDEN_TAGS or tag == "title"):
            self._enclosing_tag = tag
        if tag in BLOCK_TAGS:
            self.body_parts.append("\n")
        elif tag in TABLE_CELL_TAGS:
            self.body_parts.append(" | ")

    def handle_endtag(self, tag: str) -> None:
        if tag == self._enclosing_tag:
            self._enclosing_tag = ""
        if tag in BLOCK_TAGS:
            self.body_parts.append("\n")

    def handle_data(self, data: str) -> None:
        if self._enclosing_tag == "title":
            self.title_parts.append(data)
        elif not self._enclosing_tag:
            self.body_parts.append(data)


async def fetch_page(url: str, timeout_seconds: float) -> Record:
    """Return the web_fetch response for `url`. A failure does not raise: the response has an `error`."""
    if not url.lower().startswith(("http://", "https://")):
        return _build_error_response(url, 400, "Only http and https addresses can be fetched.")
    try:
        response, content = await _download_page(url, timeout_seconds)
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        reason = str(error) or "it took too long"
        return _build_error_response(url, 502, f"The page could not be fetched: {reason}")
    content_type = response.content_type
    if response.status >= 400:
        return _build_error_response(url, response.status, f"HTTP {response.status}")
    if not TEXT_CONTENT_TYPE_PATTERN.search(content_type):
        return _build_error_response(url, 415, f"The page is {content_type}, which is not text.")
    title, text = await asyncio.to_thread(_extract_title_and_text, content, content_type, response.charset)
    page: Record = {
        "status_code": response.status,
        "url": url,
        "title": title[:MAX_TITLE_CHARACTERS],
        "content": text[:MAX_PAGE_CHARACTERS],
        "content_type": content_type,
    }
    if len(text) > MAX_PAGE_CHARACTERS or len(content) >= MAX_PAGE_BYTES:
        page["truncated"] = True
    return sanitize_text(page)


async def _download_page(url: str, timeout_seconds: float) -> tuple[aiohttp.ClientResponse, bytes]:
    """Return the closed response and its body. Reading stops once the body reaches MAX_PAGE_BYTES."""
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(socket_factory=create_public_socket),
        timeout=aiohttp.ClientTimeout(total=timeout_seconds),
        headers={"User-Agent": "Mozilla/5.0 (compatible; Clawboard)"},
    )
    async with session, session.get(url) as response:
        content = bytearray()
        async for chunk in response.content.iter_chunked(READ_CHUNK_BYTES):
            content += chunk
            if len(content) >= MAX_PAGE_BYTES:
                break
    return response, bytes(content)


def _build_error_response(url: str, status: int, error_message: str) -> Record:
    error_message = sanitize_text(error_message[:MAX_ERROR_CHARACTERS])
    return {"status_code": status, "url": url, "error": error_message, "content": None}


def _extract_title_and_text(content: bytes, content_type: str, charset: str | None) -> tuple[str, str]:
    """Return the title and visible text of an HTML page, or an empty title and the text of any other."""
    text = _decode_page(content, charset)
    if "html" not in content_type:
        return "", text
    extractor = _HtmlTextExtractor()
    # HTMLParser raises on an unknown marked section, so none is passed to it.
    extractor.feed(text.replace("<![", "<! ["))
    extractor.close()
    title = _collapse_whitespace("".join(extractor.title_parts))
    lines = [_collapse_whitespace(line) for line in "".join(extractor.body_parts).splitlines()]
    return title, "\n".join(line for line in lines if line)


def _decode_page(content: bytes, charset: str | None) -> str:
    """Decode `content` with the header's `charset`, else the one in a meta tag, else UTF-8."""
    if not charset:
        match = META_CHARSET_PATTERN.search(content[:CHARSET_DETECTION_BYTES])
        charset = match[1].decode() if match else "utf-8"
    try:
        return content.decode(charset, errors="replace")
    except (LookupError, UnicodeError):
        return content.decode(errors="replace")


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())
