"""The API's parser for JSON request bodies."""

from typing import IO, Any

from rest_framework.exceptions import ParseError
from rest_framework.parsers import JSONParser

from runs.launching.strict_json import decode_strict_json


class StrictJsonParser(JSONParser):
    """A JSON parser that rejects the values that the database cannot store, such as lone surrogates."""

    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None) -> Any:
        body = stream.read()
        try:
            return decode_strict_json(body)
        except ValueError as error:
            raise ParseError(f"The request body is not valid JSON: {error}") from None
