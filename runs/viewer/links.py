"""URLs of the items and media files of one trial."""

from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlencode

from django.urls import reverse

from runs.models import Trial


@dataclass(frozen=True, kw_only=True)
class TrialLinks:
    """The functions that build a URL from an anchor id and from a file's digest."""

    build_anchor_url: Callable[[str], str]
    build_media_url: Callable[[str], str]


def build_trial_links(trial: Trial, *, grading_id: int | None = None, query: str = "") -> TrialLinks:
    """Build links to the page of `trial` that preserve the selected `grading_id` and the search `query`."""
    parameters: dict[str, int | str] = {}
    if grading_id:
        parameters["grading"] = grading_id
    if query:
        parameters["q"] = query
    url_prefix = f"{trial.get_absolute_url()}?{urlencode({**parameters, 'at': ''})}"
    return TrialLinks(
        build_anchor_url=lambda anchor_id: f"{url_prefix}{anchor_id}#{anchor_id}",
        build_media_url=lambda digest: reverse("trial-media", args=[trial.pk, digest]),
    )
