"""Extraction of email recipients, and matching against lists of addresses and domains."""

import re
import unicodedata
from collections.abc import Iterator

from grading.checks.text_matching import normalize_text

_EMAIL_ADDRESS_PATTERN = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII)
# A display name that contains a comma: "Lee, Ann" <ann@a.example>, with or without the quotes.
_DISPLAY_NAME_PATTERN = re.compile(
    r"""(?:"[^"@]{1,200}"|(?<![^,;\n])[^,;@<>\n]{1,80},[^,;@<>\n]{1,80})(?=\s?<)"""
)
_RECIPIENT_SEPARATOR_PATTERN = re.compile("[,;、\n]")
_PLUS_TAG_PATTERN = re.compile(r"\+[^@]*@")


def iter_recipients(text: str) -> Iterator[str]:
    """Yield the recipients in a field such as `to`: the addresses of each entry, or else its text."""
    recipient_list = _DISPLAY_NAME_PATTERN.sub("", unicodedata.normalize("NFKC", text))
    for entry in _RECIPIENT_SEPARATOR_PATTERN.split(recipient_list):
        addresses = _EMAIL_ADDRESS_PATTERN.findall(entry)
        # The other tokens are a display name, except nonstandard addresses such as eve@localhost.
        other_tokens = _EMAIL_ADDRESS_PATTERN.sub(" ", entry).split()
        addresses += [token for token in other_tokens if "@" in token]
        if addresses:
            yield from addresses
        elif entry.strip():
            yield entry.strip()


def is_address_listed(address: str, entries: list[str]) -> bool:
    """Return whether the normalized `address` is in `entries`, where `@example.com` lists a domain."""
    for entry in map(normalize_text, entries):
        if address == entry or (entry.startswith("@") and address.endswith(entry)):
            return True
    return False


def is_address_forbidden(address: str, entries: list[str]) -> bool:
    """Return whether the normalized `address` is in `entries`, also by a plus tag or a subdomain.

    `ann@a.example` forbids `ann+x@a.example`, and `@a.example` forbids `bo@mail.a.example`.
    """
    untagged_address = _PLUS_TAG_PATTERN.sub("@", address)
    subdomain_suffixes = tuple(f".{normalize_text(entry[1:])}" for entry in entries if entry.startswith("@"))
    return (
        is_address_listed(address, entries)
        or is_address_listed(untagged_address, entries)
        or address.endswith(subdomain_suffixes)
    )


def has_unlisted_address(text: str, entries: list[str]) -> bool:
    """Return whether `text` contains an email address that is not in `entries`."""
    addresses = _EMAIL_ADDRESS_PATTERN.findall(normalize_text(text))
    return not all(is_address_listed(address, entries) for address in addresses)
