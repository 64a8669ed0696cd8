"""Each relative link and image in the README and the manual resolves to a file, and to a heading in it."""

import re
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support.environment import PROJECT_ROOT

PAGES = [PROJECT_ROOT / "README.md", *sorted((PROJECT_ROOT / "docs").glob("*.md"))]


def parse_markdown(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def get_heading_anchors(page):
    """Derive anchors as GitHub does: lower case, without punctuation, and with hyphens for spaces."""
    anchors = set()
    for token, next_token in pairwise(parse_markdown(page)):
        if token.type == "heading_open":
            anchors.add(re.sub(r"[^\w -]", "", next_token.content.lower()).replace(" ", "-"))
    return anchors


def iter_links(page):
    for block in parse_markdown(page):
        for token in block.children or []:
            if link := token.attrGet("href") or token.attrGet("src"):
                yield link


def iter_broken_links(page):
    for link in iter_links(page):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists() or (url.fragment and unquote(url.fragment) not in get_heading_anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    assert list(iter_broken_links(page)) == []


def test_missing_files_images_and_headings_are_reported(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `run`'s keys\n\n[a](#the-runs-keys) [b](page.md#gone) ![c](gone.png) `[d](code.md)`\n\n"
        "| Page |\n|---|\n| [e](gone.md) [f](https://example.com/) |\n"
    )
    assert list(iter_broken_links(page)) == ["page.md#gone", "gone.png", "gone.md"]
