"""The health endpoint, for load balancers and monitors."""

from django.db import Error
from django.http import HttpRequest, JsonResponse
from django.urls import path
from django.views.decorators.cache import never_cache

from runs.jobs.workers import get_active_workers


@never_cache
def get_health_status(request: HttpRequest) -> JsonResponse:
    try:
        return JsonResponse({"database": "ok", "workers": get_active_workers().count()})
    except Error:
        return JsonResponse({"database": "unreachable", "workers": None}, status=503)


ROUTES = {"visitor": [path("health/", get_health_status, name="health")]}
