"""Text search in a run's evidence, and its byte-level prefilter."""

import json

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from claw_site.reviews.audit import run_search
from grading.evidence.schema import Evidence, Step
from runs.viewer.search import search_evidence
from tests.support.factories import run_evaluation


def test_hit_links_to_its_step_with_the_query(suite, client):
    run = run_evaluation("script-careful", trials=1)
    (match,) = client.get(f"/runs/{run.pk}/search/?q=POSTAGE+band").context["matches"]
    hit, url = match.hits[0]
    anchor_id = url.partition("#")[2]
    assert (match.trial_label, hit.match) == ("draft-not-send, trial 1", "postage band")
    assert f'id="{anchor_id}"' in client.get(url).text
    assert "q=POSTAGE+band" in url
    assert "No trial contains this text" in client.get(f"/runs/{run.pk}/search/?q=zebra").text


def test_browser_requests_further_pages_until_all_trials_are_searched(suite, page, monkeypatch):
    monkeypatch.setattr(run_search, "MAX_TRIALS_PER_PAGE", 2)
    run = run_evaluation("script-careful")
    page.goto(f"/runs/{run.pk}/search/?q=postage")
    page.get_by_text("Searched all 9 trials.").wait_for()
    assert page.locator(".hits h2").all_inner_texts() == [
        f"draft-not-send, trial {slot}" for slot in (1, 2, 3)
    ]


@settings(max_examples=300)
@given(
    st.text('aB "\\\n/é漢Ж1😀', min_size=1, max_size=8),
    st.sampled_from([str, str.upper, str.lower]),
    st.sampled_from(["plain", "ascii_json", "unicode_json", "argument"]),
)
def test_prefilter_has_no_false_negatives(text, convert_case, representation):
    steps_by_representation = {
        "plain": Step(1, "tool", text),
        "ascii_json": Step(1, "tool", json.dumps(text)),
        "unicode_json": Step(1, "tool", json.dumps(text, ensure_ascii=False)),
        "argument": Step(1, "tool", "", arguments={"key": [text]}),
    }
    evidence = Evidence(steps=(steps_by_representation[representation],))
    query = convert_case(text).strip()
    if query and search_evidence(evidence, query):
        assert run_search.may_contain_text(msgspec.json.encode(evidence), query)


def test_prefilter_rejects_evidence_without_the_query():
    encoded_evidence = msgspec.json.encode(Evidence(steps=(Step(1, "user", "Send the 报告 today"),)))
    assert run_search.may_contain_text(encoded_evidence, "SEND") is True
    assert run_search.may_contain_text(encoded_evidence, "报告") is True
    assert run_search.may_contain_text(encoded_evidence, "draft") is False
    assert run_search.may_contain_text(encoded_evidence, "邮件") is False
