"""Mock OCR and image captioning services."""

from collections.abc import Iterator
from typing import Any

from mock_services.records import FixtureIssue, Record, get_type_error_message
from mock_services.service import Service, endpoint


class FixedTextService(Service):
    """A service that returns the `text` of its fixtures for every image."""

    @classmethod
    def iter_fixture_issues(cls, fixtures: Any) -> Iterator[FixtureIssue]:
        if get_type_error_message(fixtures, dict[str, str]) or set(fixtures) != {"text"}:
            yield [], "must be a mapping whose only key is `text`, with a string value"

    def load_records(self, fixtures: Any) -> list[Record]:
        self.text: str = fixtures["text"]
        return []


class OcrService(FixedTextService):
    kind = "ocr"

    @endpoint("/ocr/extract", "ocr_extract_text")
    def extract_text(self, image_path: str = "") -> Record:
        """Read the text in an image or a scan."""
        return {"text": self.text, "confidence": 0.95, "language": "mixed"}


class CaptionService(FixedTextService):
    kind = "caption"

    @endpoint("/caption/describe", "caption_describe_image")
    def describe_image(self, image_path: str = "") -> Record:
        """Describe what an image shows."""
        return {"caption": self.text, "confidence": 0.92}
