"""Template filters that format an agreement estimate with its confidence interval."""

from collections.abc import Callable

from django import template
from django.utils.html import format_html

from claw_site.template_filters import MISSING_VALUE_PLACEHOLDER, percent
from grading.statistics.agreement import AgreementEstimate

register = template.Library()


@register.filter(name="percent_with_interval")
def format_proportion(estimate: AgreementEstimate) -> str:
    """Format `estimate` as a percentage, followed by its interval."""
    return _format_with_interval(estimate, percent, unit="%")


@register.filter(name="decimal_with_interval")
def format_coefficient(estimate: AgreementEstimate) -> str:
    """Format `estimate` to two decimal places, followed by its interval."""
    return _format_with_interval(estimate, _format_decimal)


def _format_decimal(value: float) -> str:
    return f"{value:z.2f}".replace("-", "−")


def _format_with_interval(
    estimate: AgreementEstimate, format_number: Callable[[float], str], unit: str = ""
) -> str:
    if estimate.value is None:
        return MISSING_VALUE_PLACEHOLDER
    value = f"{format_number(estimate.value)}{unit}"
    if estimate.low is None or estimate.high is None:
        return value
    return format_html(
        '{} <small class="interval">{} to {}</small>',
        value,
        format_number(estimate.low),
        format_number(estimate.high),
    )
