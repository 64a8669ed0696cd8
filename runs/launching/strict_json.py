"""JSON decoding for form fields and API requests.

The standard library's decoder accepts NaN and lone surrogates, which the database cannot store.
"""

import json
from typing import Any

import msgspec


def decode_strict_json(document: str | bytes) -> Any:
    """Decode `document`. Raise ValueError if it is invalid JSON, invalid Unicode or nested too deeply."""
    try:
        return msgspec.json.decode(document)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


class StrictJsonDecoder(json.JSONDecoder):
    """`decode_strict_json` as the decoder class of a `forms.JSONField`."""

    def decode(self, s: str, *_: Any) -> Any:
        try:
            return decode_strict_json(s)
        except ValueError as error:
            raise json.JSONDecodeError(str(error), doc=s, pos=0) from None
