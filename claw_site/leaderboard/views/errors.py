"""Converts the errors of an invalid leaderboard query to HTTP responses."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render

from claw_site.leaderboard.ranking.board_query import BoardQuery, UnknownSuiteError, parse_board_query
from runs.errors import OperationError


def parse_board_query_or_404(suite_slug: str, query_params: QueryDict) -> BoardQuery:
    """Call `parse_board_query`, and raise Http404 if `suite_slug` is unknown."""
    try:
        return parse_board_query(suite_slug, query_params)
    except UnknownSuiteError as error:
        raise Http404(str(error)) from None


def handle_operation_errors(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Decorate `view` to respond to an OperationError with a 400 page that shows its message."""

    @wraps(view)
    def call_view(request: HttpRequest, **url_kwargs: Any) -> HttpResponse:
        try:
            return view(request, **url_kwargs)
        except OperationError as error:
            context = {"error_message": str(error)}
            return render(request, "invalid_query.html", context, status=400)

    return call_view
