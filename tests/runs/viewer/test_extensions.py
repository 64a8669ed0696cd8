"""The extension points of the trial page."""

from django.utils.html import format_html

from tests.runs.viewer.factories import build_message_evidence, create_graded_trial
from tests.runs.viewer.html_helpers import extract_element, extract_text, fetch_html


def render_safe_item_action(request, trial, anchor_id):
    return format_html("<b>{} {} {}</b>", request.method, trial.pk, anchor_id)


def render_unsafe_item_action(request, trial, anchor_id):
    return "<i>"


def test_trial_page_renders_without_extensions(suite, client, create_user, settings):
    settings.VIEWER_EXTENSIONS = {}
    client.force_login(create_user("auditor"))
    html = fetch_html(client, create_graded_trial(build_message_evidence("Hi")).get_absolute_url())
    assert extract_text(extract_element(html, "step-1")) == "1 Agent Raw Hi"
    assert "/static/reviews/" not in html


def test_extensions_render_in_order_and_unsafe_output_is_escaped(suite, client, settings):
    settings.VIEWER_EXTENSIONS = {
        "item_actions": [f"{__name__}.render_safe_item_action", f"{__name__}.render_unsafe_item_action"]
    }
    trial = create_graded_trial(build_message_evidence("Hi"))
    card = extract_element(fetch_html(client, trial.get_absolute_url()), "step-1")
    assert f"<b>GET {trial.pk} step-1</b>&lt;i&gt;" in card
