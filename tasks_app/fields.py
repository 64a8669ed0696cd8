"""Model fields that accept any string, by replacing the characters that PostgreSQL or UTF-8 cannot store."""

from typing import TYPE_CHECKING, Any

from django.db import models

from grading.evidence.sanitization import sanitize_text

# TextField is generic only in django-stubs, and cannot be subscripted at run time.
if TYPE_CHECKING:
    TextField = models.TextField[str, str]
else:
    TextField = models.TextField


class SanitizedTextField(TextField):
    """A text field whose value passes through `sanitize_text` before it reaches the database."""

    def get_prep_value(self, value: Any) -> Any:
        return sanitize_text(super().get_prep_value(value))


class SanitizedJSONField(models.JSONField):
    """A JSON field whose strings pass through `sanitize_text` before they reach the database."""

    def get_prep_value(self, value: Any) -> Any:
        return sanitize_text(super().get_prep_value(value))
