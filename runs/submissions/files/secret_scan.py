"""Detection of strings that have the exact format of a provider's API key or of a private key.

Tasks contain fake secrets on purpose, so a looser pattern would raise an alert for every legitimate run.
"""

import re

SECRET_ALERT_KIND = "key"
_MAX_ALERTS_PER_SCAN = 5
_BINARY_PROBE_BYTES = 1024
# Each pattern starts with a literal, which `re` searches for many times faster than for an alternation.
_SECRET_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        rb"sk-(?:or-v1-[0-9a-f]{64}|(?:ant|proj|svcacct|admin)-[\w-]{60,}|[A-Za-z0-9]{48}|[0-9a-f]{32})(?![\w-])",
        rb"AIza[\w-]{35}(?![\w+/-])",
        rb"AKIA[A-Z2-7]{16}(?![\w+/])",
        rb"hf_[A-Za-z]{34}\b",
        rb"gsk_[A-Za-z0-9]{52}\b",
        rb"xai-[A-Za-z0-9]{80}\b",
        rb"ghp_[A-Za-z0-9]{36}\b",
        rb"github_pat_\w{82}\b",
        rb"xox[bp]-\d{10,}-\d{10,}-[\w-]{24,}",
        rb"PRIVATE KEY-----(?:\s|\\+[rn]){1,4}[A-Za-z0-9+/]{60}",
    )
]
_PLACEHOLDER_PATTERN = re.compile(rb"(?i)example|redacted|xxxxx")
# The letter of an escaped newline, carriage return or tab does not count as a word character.
_PRECEDING_WORD_CHARACTER_PATTERN = re.compile(rb"(?:[^\\]\w|\\[^nrt])\Z")


def scan_for_secrets(content: bytes) -> list[tuple[str, str]]:
    """Return a (kind, message) alert for each distinct secret in `content`, up to _MAX_ALERTS_PER_SCAN.

    A message shows only the first and last characters of the secret. Binary content is not scanned.
    """
    if b"\0" in content[:_BINARY_PROBE_BYTES]:
        return []
    secrets = set()
    for pattern in _SECRET_PATTERNS:
        for match in pattern.finditer(content):
            if not _PLACEHOLDER_PATTERN.search(match[0]) and not _is_inside_word(match):
                secrets.add(match[0].decode())
    return [
        (SECRET_ALERT_KIND, f"A string of {len(secret)} characters: {secret[:7]}…{secret[-2:]}")
        for secret in sorted(secrets)[:_MAX_ALERTS_PER_SCAN]
    ]


def _is_inside_word(match: re.Match[bytes]) -> bool:
    """Return whether `match` continues a longer word, as `sk-` does in `task-`."""
    start = match.start()
    return bool(_PRECEDING_WORD_CHARACTER_PATTERN.search(match.string, max(0, start - 2), start))
