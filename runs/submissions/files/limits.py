"""Size and count limits of an upload. docs/submissions.md lists the same values."""

from runs.errors import OperationError

MB = 10**6
GB = 10**9

MAX_PACKED_BYTES = 4 * GB
MAX_UNPACKED_BYTES = 16 * GB
MAX_FILES = 200_000
MAX_FILE_BYTES = 256 * MB
MAX_TABLE_BYTES = 64 * MB
MAX_LINE_BYTES = 64 * MB
MAX_TRACE_EVENTS = 200_000
MAX_JSON_DEPTH = 100
MAX_JSON_VALUES = 5_000_000
MAX_DIRECTORY_DEPTH = 100
MAX_PATH_LENGTH = 4096
MAX_ARCHIVE_DEPTH = 3
MAX_RUNS = 500
MAX_TASKS = 5_000
MAX_RESULTS = 100_000
MAX_TRIALS_PER_TASK = 10_000


def format_byte_size(byte_count: int) -> str:
    """Format `byte_count` in decimal gigabytes or megabytes, such as "256 MB"."""
    if byte_count >= GB:
        return f"{byte_count / GB:g} GB"
    return f"{byte_count / MB:g} MB"


def validate_count(count: int, max_count: int, plural_noun: str) -> None:
    """Raise OperationError if `count` exceeds `max_count`. `plural_noun` names the counted items."""
    if count > max_count:
        raise OperationError(
            f"The upload exceeds the limit of {max_count:,} {plural_noun}. Split it into smaller uploads."
        )
