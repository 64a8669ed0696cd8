"""Filters and tags available in every template. A missing value renders as a dash, never as a number."""

import json
from typing import Any

from django import template
from django.urls import reverse
from django.utils.html import format_html

from runs.results.configuration import describe_request_settings, describe_system_prompt

register = template.Library()
register.filter(describe_request_settings)
register.filter(describe_system_prompt)
MISSING_VALUE_PLACEHOLDER = "–"


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


@register.filter
def percent(value: Any) -> str:
    """Format a fraction as a percentage with one decimal and no percent sign."""
    return f"{value * 100:.1f}" if _is_number(value) else MISSING_VALUE_PLACEHOLDER


@register.filter
def signed(value: float) -> str:
    """Format a difference of fractions as signed percentage points."""
    return f"{value * 100:+z.1f}".replace("-", "\N{MINUS SIGN}")


@register.filter
def score(value: Any) -> str:
    """Format a score with two to four decimals, so that 0.7496 is not rounded to the pass threshold."""
    if not _is_number(value):
        return MISSING_VALUE_PLACEHOLDER
    return f"{value:.4f}".removesuffix("0").removesuffix("0")


@register.filter
def count(value: Any) -> str:
    """Format a number as an integer with thousands separators."""
    return f"{value:,.0f}" if _is_number(value) else MISSING_VALUE_PLACEHOLDER


@register.filter
def dollars(value: Any) -> str:
    """Format a cost with two decimals, or with four below $0.10."""
    if not _is_number(value):
        return MISSING_VALUE_PLACEHOLDER
    return f"${value:,.2f}" if value >= 0.1 else f"${value:.4f}"


@register.filter
def duration(seconds: Any) -> str:
    """Format a duration in milliseconds, seconds, minutes or hours, by its magnitude."""
    if not _is_number(seconds):
        return MISSING_VALUE_PLACEHOLDER
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


@register.filter
def pretty_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


@register.simple_tag(takes_context=True)
def nav_link(context: template.Context, route: str, label: str, *child_routes: str) -> str:
    """Render a link to `route`, marked as the current page on `route` and on each of `child_routes`."""
    url = reverse(route)
    match = getattr(context.get("request"), "resolver_match", None)
    is_current = match is not None and match.url_name in (route, *child_routes)
    return format_html('<a href="{}" aria-current="{}">{}</a>', url, "page" if is_current else "false", label)


@register.simple_tag
def metric_percent(metrics: Any, metric_name: str) -> str:
    """Format one of a run's aggregate metrics as a percentage, prefixed with ≥ if it is a lower bound."""
    value = getattr(metrics, metric_name)
    if metrics.is_lower_bound and value is not None:
        return f"≥\N{NO-BREAK SPACE}{percent(value)}"
    return percent(value)
