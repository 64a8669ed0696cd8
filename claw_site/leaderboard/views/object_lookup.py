"""Looks up the object whose id is in a query parameter."""

from typing import TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from runs.errors import OperationError

ModelT = TypeVar("ModelT", bound=Model)

# Every number with this many digits fits in a signed 64-bit column.
MAX_ID_DIGITS = 18


def get_selected_object(request: HttpRequest, param_name: str, queryset: QuerySet[ModelT]) -> ModelT | None:
    """Return the object whose id is in the query parameter `param_name`, or None if that is omitted.

    Raise OperationError if the value is not an id, and Http404 if `queryset` has no such object.
    """
    raw_id = request.GET.get(param_name, "")
    if not raw_id:
        return None
    if not (raw_id.isascii() and raw_id.isdigit() and len(raw_id) <= MAX_ID_DIGITS):
        object_type = queryset.model._meta.verbose_name
        raise OperationError(
            f"Invalid `{param_name}` “{raw_id}”: expected the numeric id of a {object_type}."
        )
    return get_object_or_404(queryset, pk=raw_id)
