"""A mock PDF reader. Its fixtures contain the text of each page, so it never opens a file."""

import io
import posixpath
from collections.abc import Iterator
from typing import Any

from mock_services.records import FixtureIssue, Record, get_type_error_message
from mock_services.service import Service, ServiceHttpError, endpoint


def extract_pdf_page_texts(content: bytes) -> list[str]:
    """Return the text of each page of the PDF in `content`, which is the fixture format of one document."""
    from pypdf import PdfReader

    return [page.extract_text() for page in PdfReader(io.BytesIO(content)).pages]


class DocumentsService(Service):
    kind = "documents"

    @classmethod
    def iter_fixture_issues(cls, fixtures: Any) -> Iterator[FixtureIssue]:
        if get_type_error_message(fixtures, dict[str, list[str]] | None):
            yield [], "must map each path to a list of strings, one for each page"

    def load_records(self, fixtures: Any) -> list[Record]:
        self.pages_by_path: dict[str, list[str]] = fixtures or {}
        return []

    @endpoint("/documents/extract_text", "documents_extract_text")
    def extract_text(self, path: str, max_pages: int | None = None) -> Record:
        """Read the text of a PDF file, or of its first `max_pages` pages."""
        normalized_path = posixpath.normpath(path)
        if normalized_path not in self.pages_by_path:
            raise ServiceHttpError(404, f"File not found: {path}")
        pages = self.pages_by_path[normalized_path]
        returned_pages = pages[:max_pages] if max_pages else pages
        return {
            "path": normalized_path,
            "page_count": len(pages),
            "pages_returned": len(returned_pages),
            "text": "\n\n".join(returned_pages).strip(),
        }
