"""Text search in a run's evidence. There is no index, so each request scans a bounded number of trials."""

import json
from dataclasses import dataclass
from itertools import groupby
from urllib.parse import urlencode

import msgspec
from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from claw_site.reviews.audit.queue import MAX_DATABASE_ID
from grading.evidence.schema import Evidence
from runs.models import Run, Trial
from runs.models.trial import build_citation_url
from runs.viewer.search import MAX_QUERY_CHARACTERS, SearchHit, search_evidence
from tasks_app import blobs

MAX_TRIALS_PER_PAGE = 300
MAX_SCANNED_BYTES_PER_PAGE = 12_000_000
MAX_MATCHES_PER_PAGE = 25
MAX_HITS_PER_TRIAL = 4
# The approximate cost of decoding and searching a trial's evidence, relative to scanning its bytes.
DECODING_COST_FACTOR = 4
# Artifact contents are stored in separate blobs, so evidence that has this key always needs a full search.
_ARTIFACTS_JSON_KEY = '"artifacts":['


class RunSearchForm(forms.Form):
    """The search text `q`, and the trial id `after` which the search continues."""

    q = forms.CharField(label="Search text", required=False, max_length=MAX_QUERY_CHARACTERS)
    after = forms.IntegerField(required=False, min_value=0, max_value=MAX_DATABASE_ID)


@dataclass(frozen=True)
class TrialSearchMatch:
    """A trial that contains the search text. `hits` pairs each of its first hits with a URL."""

    trial_label: str
    hits: list[tuple[SearchHit, str]]
    has_more_hits: bool


def may_contain_text(encoded_evidence: bytes, query: str) -> bool:
    """Return False only if a search for `query` would have no hits, without decoding `encoded_evidence`."""
    substring = _find_longest_byte_searchable_substring(query)
    # A tool result can itself be ASCII-escaped JSON, which the evidence's encoding escapes a second time.
    double_escaped_substring = json.dumps(substring)[1:-1].replace("\\", "\\\\")
    lowercase_evidence = encoded_evidence.lower()
    patterns = {substring, double_escaped_substring, _ARTIFACTS_JSON_KEY}
    return any(pattern.encode().lower() in lowercase_evidence for pattern in patterns)


def _find_longest_byte_searchable_substring(query: str) -> str:
    substrings = [
        "".join(characters)
        for is_searchable, characters in groupby(query, _is_byte_searchable)
        if is_searchable
    ]
    return max(substrings, key=len, default="")


def _is_byte_searchable(character: str) -> bool:
    """Return whether JSON leaves `character` unescaped, and `bytes.lower` suffices to ignore its case."""
    is_escaped = character in '"\\' or character < " "
    is_caseless = character.lower() == character.upper()
    return not is_escaped and (character.isascii() or is_caseless)


def search_run_evidence(
    run: Run, query: str, after_trial_id: int
) -> tuple[list[TrialSearchMatch], int | None]:
    """Search the trials of `run` with ids above `after_trial_id`, until a per-page limit is reached.

    Return the matches, and the `after_trial_id` for the next page or None if all trials have been searched.
    """
    trials = _get_searchable_trials(run).filter(pk__gt=after_trial_id).order_by("pk")
    rows = trials.values_list("pk", "task__key", "slot", "evidence_digest")[: MAX_TRIALS_PER_PAGE + 1]
    matches: list[TrialSearchMatch] = []
    scanned_bytes = 0
    last_trial_id = after_trial_id
    for searched_count, (trial_id, task_key, slot, digest) in enumerate(rows):
        if (
            searched_count == MAX_TRIALS_PER_PAGE
            or scanned_bytes > MAX_SCANNED_BYTES_PER_PAGE
            or len(matches) == MAX_MATCHES_PER_PAGE
        ):
            return matches, last_trial_id
        last_trial_id = trial_id
        encoded_evidence = blobs.get(digest)
        scanned_bytes += len(encoded_evidence)
        if not may_contain_text(encoded_evidence, query):
            continue
        scanned_bytes += DECODING_COST_FACTOR * len(encoded_evidence)
        evidence = msgspec.json.decode(encoded_evidence, type=Evidence)
        if hits := search_evidence(evidence, query, MAX_HITS_PER_TRIAL + 1):
            match = TrialSearchMatch(
                trial_label=f"{task_key}, trial {slot}",
                hits=[(hit, _build_hit_url(trial_id, hit, query)) for hit in hits[:MAX_HITS_PER_TRIAL]],
                has_more_hits=len(hits) > MAX_HITS_PER_TRIAL,
            )
            matches.append(match)
    return matches, None


def _get_searchable_trials(run: Run) -> QuerySet[Trial]:
    return run.trials.filter(counted=True).exclude(evidence_digest="")


def _build_hit_url(trial_id: int, hit: SearchHit, query: str) -> str:
    """Return the URL of the trial page at `hit`, with `query` highlighted."""
    search_parameter = urlencode({"q": query})
    return build_citation_url(trial_id, hit.citation).replace("?", f"?{search_parameter}&", 1)


def render_run_search_page(request: HttpRequest, pk: int) -> HttpResponse:
    """Show the search form of run `pk` and, if there is a query, one page of matches."""
    run = get_object_or_404(Run.objects.filter_readable_by(request.user), pk=pk)
    form = RunSearchForm(request.GET)
    query = form.cleaned_data["q"] if form.is_valid() else ""
    context: dict[str, object] = {"run": run, "form": form, "query": query}
    if query:
        matches, next_cursor = search_run_evidence(run, query, form.cleaned_data["after"] or 0)
        trials = _get_searchable_trials(run)
        context |= {
            "matches": matches,
            "next_cursor": next_cursor,
            "searched_count": trials.filter(pk__lte=next_cursor or MAX_DATABASE_ID).count(),
            "trial_count": trials.count(),
        }
    return render(request, "reviews/run_search.html", context, status=400 if form.errors else 200)
