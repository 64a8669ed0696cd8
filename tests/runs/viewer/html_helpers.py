"""Helpers that inspect the server's HTML as a browser without JavaScript receives it."""

import re
from html import unescape
from urllib.parse import urlsplit

from runs.models.trial import build_citation_url

MAX_EXPECTED_PAGE_BYTES = 200_000


def fetch_html(client, url):
    response = client.get(url)
    assert response.status_code == 200, url
    return response.content.decode()


def extract_element(html, element_id):
    """Return the one element with `element_id`, from its start tag up to its end tag."""
    (start_tag,) = re.finditer(rf'<(\w+)\s[^>]*\bid="{element_id}"', html)
    depth = 0
    for tag in re.finditer(rf"<(/?){start_tag[1]}\b", html[start_tag.start() :]):
        depth += -1 if tag[1] else 1
        if not depth:
            return html[start_tag.start() : start_tag.start() + tag.start()]
    raise AssertionError(f"The element with id={element_id!r} has no end tag.")


def extract_text(html):
    """Return the text of `html`, with each run of tags and whitespace replaced by one space."""
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def extract_highlights(html):
    return [unescape(highlight) for highlight in re.findall(r"<mark>(.*?)</mark>", html, re.DOTALL)]


def fetch_cited_element(client, trial, citation):
    """Return the cited element. Assert that it is the target, its quote is highlighted and the page is small."""
    url = build_citation_url(trial.pk, citation)
    html = fetch_html(client, url)
    assert len(html.encode()) < MAX_EXPECTED_PAGE_BYTES, url
    element = extract_element(html, urlsplit(url).fragment)
    assert "target" in re.search(r'class="([^"]*)"', element)[1].split(), url
    if citation.quote.strip():
        assert any(citation.quote in highlight for highlight in extract_highlights(element)), (url, citation)
    return element
