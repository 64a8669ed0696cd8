"""Redirects from the URLs of a merged run to the run that contains its trials."""

import re
from http import HTTPStatus

from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.utils.deprecation import MiddlewareMixin

from runs.models import Run

_RUN_PATH_PATTERN = re.compile(r"(?:/api/v1)?/runs/([1-9][0-9]{0,17})/")


class MergedRunRedirectMiddleware(MiddlewareMixin):
    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        """Replace the 404 response for a merged run with a redirect, if the user may see the merge's target."""
        if response.status_code != HTTPStatus.NOT_FOUND or request.method not in ("GET", "HEAD"):
            return response
        match = _RUN_PATH_PATTERN.match(request.path_info)
        if match is None:
            return response
        target = Run.objects.filter_visible_to(request.user).filter_merge_target(int(match[1])).first()
        if target is None:
            return response
        return HttpResponseRedirect(
            request.get_full_path().replace(f"/runs/{match[1]}/", f"/runs/{target.pk}/", 1)
        )
