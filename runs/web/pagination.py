"""The API's pagination classes."""

import re

from rest_framework.exceptions import NotFound
from rest_framework.pagination import Cursor, CursorPagination, PageNumberPagination
from rest_framework.request import Request

MAX_PAGE_SIZE = 1000
# An id with at most 18 digits fits in a 64-bit integer.
_ROW_ID_PATTERN = re.compile("[0-9]{1,18}")


class DefaultPagination(PageNumberPagination):
    """Numbered pages, whose size the client can set with `page_size`."""

    page_size_query_param = "page_size"
    max_page_size = MAX_PAGE_SIZE


class NewestFirstPagination(CursorPagination):
    """Cursor pagination for unbounded tables, where the cost of COUNT and OFFSET grows with the table."""

    ordering = "-id"
    page_size_query_param = "page_size"
    max_page_size = MAX_PAGE_SIZE

    def decode_cursor(self, request: Request) -> Cursor | None:
        """Decode the request's cursor, and raise NotFound if its position is not a valid row id."""
        cursor = super().decode_cursor(request)
        if cursor and cursor.position is not None and not _ROW_ID_PATTERN.fullmatch(str(cursor.position)):
            raise NotFound(self.invalid_cursor_message)
        return cursor
