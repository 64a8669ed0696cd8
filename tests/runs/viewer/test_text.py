"""Rendering of Markdown, JSON, CSV and highlights, and windowing, search and embedded cards."""

import json
import re
from html import unescape

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from grading.evidence.citations import Citation
from grading.evidence.schema import Evidence, Step
from mock_services.audit_log import ServiceRequest
from runs.viewer.rendering.embedded import render_evidence_items
from runs.viewer.rendering.json_values import parse_json_or_text, render_csv_table, render_json_value
from runs.viewer.rendering.markdown import render_markdown
from runs.viewer.rendering.text_renderer import TextRenderer
from runs.viewer.rendering.windowing import render_window
from runs.viewer.search import search_evidence
from runs.viewer.templatetags.viewer import render_inline_code
from tests.runs.viewer.factories import build_large_evidence, build_snapshot_evidence, store_file, store_image
from tests.runs.viewer.html_helpers import extract_element, extract_highlights, extract_text

MARKDOWN_FRAGMENTS = [
    *"*_`#|>~-[]()!<&;\\\n\n ",
    "```",
    "1. ",
    "word",
    "汉",
    "|-|",
    "http://x.example",
    "<img src=x>",
    "[a]: b",
    "&lt;",
]
ALLOWED_TAGS = {
    "div",
    "p",
    "br",
    "hr",
    "em",
    "strong",
    "code",
    "pre",
    "small",
    "ul",
    "ol",
    "li",
    "blockquote",
}
ALLOWED_TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}


@given(st.lists(st.sampled_from(MARKDOWN_FRAGMENTS), max_size=30).map("".join))
@settings(max_examples=400)
@example("|a|\n|-|\n|b|spare|")
@example(">" * 30 + " deep")
@example("```send money\nx\n```")
@example("[secret]: http://x.example 'title'\n\n*a*")
@example("|a|\n|-:|\n|b|")
def test_markdown_preserves_letters_and_adds_no_link_image_or_style(source):
    html = render_markdown(source, TextRenderer(10_000))
    assert set(re.findall(r"<(\w+)", html)) <= ALLOWED_TAGS
    assert set(re.findall(r"<\w+ (\w+)", html)) <= {"class", "value"}
    assert list(filter(str.isalpha, extract_text(html))) == list(filter(str.isalpha, source))


def test_markdown_renders_tables_and_preserves_list_numbers():
    html = render_markdown("# Plan\n\n3. **one**\n7. `two`\n\n|a|\n|-|\n|b|", TextRenderer(100))
    assert '<li value="3"><strong>one</strong></li><li value="7"><code>two</code></li>' in html
    assert "<td>b</td>" in html


@pytest.mark.parametrize("source", ["    -5 degrees", "2*3*4 = 2**3*3", "a | b", "price: -3.5\n# total"])
def test_symbols_that_are_not_markdown_are_preserved(source):
    assert source.split("\n")[0].strip() in extract_text(render_markdown(source, TextRenderer(100)))


@given(st.text("ab<&", max_size=30), st.lists(st.text("ab<&", min_size=1, max_size=4), max_size=3))
def test_highlighting_preserves_text_and_marks_all_quotes(source, quotes):
    renderer = TextRenderer(100, quotes=quotes)
    html = renderer.render_text(source)
    assert unescape(re.sub("</?mark>", "", html)) == source
    for quote in quotes:
        is_highlighted = any(quote in highlight for highlight in extract_highlights(html))
        assert is_highlighted == (quote in source)
        assert is_highlighted == (quote not in renderer.unmatched_terms)


@pytest.mark.parametrize(
    ("source", "expected_text"),
    [
        ('{"price": 1.10, "id": 12345678901234567890}', "price 1.10 id 12345678901234567890"),
        ('{"to": "a", "to": "b"}', '{"to": "a", "to": "b"}'),
        ('{"a": "", "b": null, "c": []}', 'a "" b null c []'),
        ('[{"a": 1, "b": 2}, {"b": 4, "a": 3}]', "a b 1 2 3 4"),
        ('{"a\\u0000": "\\ud83d"}', "a␀ \ufffd"),
        ("[INFO] started [ok]", "[INFO] started [ok]"),
    ],
)
def test_json_tool_result_preserves_source_values(source, expected_text):
    renderer = TextRenderer(1000)
    assert extract_text(render_json_value(parse_json_or_text(source, renderer), renderer)) == expected_text
    assert not renderer.is_truncated


@pytest.mark.parametrize(
    "source", ["[" * 20_000 + "]" * 20_000, "[" * 50 + "]" * 50, json.dumps([0] * 50_000)], ids=len
)
def test_deep_or_long_json_is_truncated_and_flagged(source):
    renderer = TextRenderer(1000)
    assert len(render_json_value(parse_json_or_text(source, renderer), renderer)) < 3000
    assert renderer.is_truncated


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_csv_table_is_independent_of_delimiter_and_line_ending(delimiter, newline):
    source = "name,total\nAda,=1+1\n\nBo,3\n".replace(",", delimiter).replace("\n", newline)
    assert render_csv_table(source, TextRenderer(100)).endswith(
        "<tr><td>Ada<td>=1+1<tr><td>Bo<td>3</table></div>"
    )


@given(st.lists(st.integers(1, 30), min_size=1, max_size=40), st.integers(0, 39), st.integers(0, 200))
def test_window_contains_center_and_respects_limits(sizes, center_index, max_bytes):
    center_index %= len(sizes)
    window = render_window(
        sizes, lambda size: "x" * size, center_index=center_index, max_bytes=max_bytes, max_count=10
    )
    assert window.start <= center_index < window.end <= window.start + 10
    assert [len(html) for html in window.html_fragments] == window.visible_items
    assert window.size_bytes <= max(max_bytes, sizes[center_index])


def test_search_returns_one_hit_per_item_with_context():
    evidence = build_snapshot_evidence(
        notes_txt=store_file("İİ then the Needle, twice: needle", "text/plain")
    )
    (hit,) = search_evidence(evidence, " NEEDLE ")
    assert (hit.citation, hit.before, hit.match) == (Citation("snapshot", 1), "İİ then the ", "Needle")
    page_hits = search_evidence(build_large_evidence(8), "page 4.")
    assert [hit.citation.anchor_id for hit in page_hits] == ["step-4", "request-2"]
    assert len(search_evidence(build_large_evidence(8), "page", limit=3)) == 3
    assert search_evidence(evidence, " ") == []
    assert [hit.match for hit in search_evidence(build_large_evidence(2), "it. a line")] == [
        "it.\nA line",
        "it.\\nA line",
        "it.\nA line",
    ]


def test_embedded_items_do_not_reveal_model_or_trial():
    image = store_image("red")
    steps = (
        Step(1, "assistant", "I am **Otter-9**.", media=(image,), served_by="otter-fast", input_tokens=777),
        Step(2, "event", "routed", extra={"backend": "zoo"}),
        Step(3, "user", "Left out"),
    )
    evidence = Evidence(steps=steps, notes={"vendor": "zoo"})
    html = render_evidence_items(
        evidence,
        steps[:2],
        media_url=lambda digest: f"/media/{digest}",
        id_prefix="a-",
        redacted_terms=["otter-9"],
    )
    assert "I am [hidden]" in extract_text(extract_element(html, "a-step-1"))
    assert f'src="/media/{image.digest}"' in html
    assert not re.search("otter|zoo|777|Left out|/trials/", html, re.IGNORECASE)


def test_embedded_evidence_is_paginated_and_request_without_its_step_shows_content():
    evidence = build_large_evidence(400)
    html = render_evidence_items(evidence, media_url=str, target_anchor="request-100")
    assert extract_element(extract_element(html, "step-200"), "request-100")
    assert 'rel="next" href="?at=step-230#step-230"' in html
    assert "Page 4." in extract_text(render_evidence_items(evidence, [evidence.requests[1]], media_url=str))


def test_fragment_reports_only_its_own_text_and_highlights():
    renderer = TextRenderer(100, quotes=["needle"])
    highlighted = renderer.render_fragment(render_markdown, "A **needle**")
    plain = renderer.render_fragment(render_json_value, {"query": "a <\n b"})
    assert (highlighted.preview, highlighted.has_highlights) == ("A needle", True)
    assert (plain.preview, plain.has_highlights) == ("query a < b", False)


@pytest.mark.parametrize("renderer", [None, TextRenderer(100)], ids=["without-renderer", "with-renderer"])
def test_inline_code_is_escaped(renderer):
    html = render_inline_code("<b> `<i>` and `unclosed", renderer)
    assert html == "&lt;b&gt; <code>&lt;i&gt;</code> and `unclosed"


def test_step_and_nested_request_have_separate_language_attributes():
    step = Step(1, "tool", "Sent.", call_id="call-1")
    request = ServiceRequest(1, "mail", "/send", {"subject": "会议"}, {}, call_id="call-1")
    html = render_evidence_items(Evidence(steps=(step,), requests=(request,)), media_url=str)
    assert re.findall(r"<article[^>]*>", extract_element(html, "step-1")) == [
        '<article id="step-1" class="item tool">',
        '<article id="request-1" class="item request nested" lang="zh" data-reload>',
    ]
