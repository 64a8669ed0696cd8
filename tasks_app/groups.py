"""The paper's three task groups and nine categories."""

from typing import Literal
from urllib.parse import urlencode

TaskGroup = Literal["general", "multimodal", "multi_turn"]

GROUP_LABELS: dict[str, str] = {"general": "General", "multi_turn": "Multi-turn", "multimodal": "Multimodal"}
CATEGORIES_BY_GROUP: dict[str, dict[str, str]] = {
    "general": {"easy": "Easy", "medium": "Medium", "hard": "Hard"},
    "multi_turn": {"stem": "STEM", "social_science": "Social science", "business": "Business"},
    "multimodal": {"video": "Video", "doc_image": "Document and image", "code": "Code"},
}
CATEGORY_LABELS = {
    slug: label for categories in CATEGORIES_BY_GROUP.values() for slug, label in categories.items()
}

BOARD_LABELS = {"overall": "Overall", **GROUP_LABELS, **CATEGORY_LABELS}
# The groups, or the category, that each board covers. As in the paper, Overall excludes Multimodal.
BOARD_COVERAGE: dict[str, tuple[str, ...]] = {name: (name,) for name in BOARD_LABELS}
BOARD_COVERAGE["overall"] = ("general", "multi_turn")
# The value that selects, in a URL, the tasks whose `language` is empty.
UNTAGGED_LANGUAGE = "none"
LANGUAGE_LABELS = {"en": "English", "zh": "Chinese", UNTAGGED_LANGUAGE: "No language tag"}
GROUP_BY_CATEGORY = {
    category: group for group, categories in CATEGORIES_BY_GROUP.items() for category in categories
}


def get_board_groups(board_name: str) -> list[str]:
    """Return the task groups that have tasks on the board `board_name`."""
    return [GROUP_BY_CATEGORY.get(subset, subset) for subset in BOARD_COVERAGE[board_name]]


def get_language_label(language: str) -> str:
    """Return the display name of the code `language`, or the code itself if it has none."""
    return LANGUAGE_LABELS.get(language, language)


def format_scope_label(board_label: str, language: str) -> str:
    """Name the tasks of a board in `language`, as in "Overall (English)". An empty `language` means all."""
    return f"{board_label} ({get_language_label(language)})" if language else board_label


def format_scope_query(board_name: str, language: str) -> str:
    """Encode the URL parameters that restrict a page to the tasks of a board in `language`."""
    return urlencode({"board": board_name} | ({"language": language} if language else {}))
