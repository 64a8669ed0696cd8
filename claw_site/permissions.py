"""Role-based access control. Every route requires a role; a route without one denies all users."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from typing import Any

from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, URLResolver
from django.utils.deprecation import MiddlewareMixin
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

UrlRoute = URLPattern | URLResolver
ROLES = ("visitor", "annotator", "auditor", "admin")
GROUP_ROLES = ("annotator", "auditor")


def get_user_roles(user: Any) -> set[str]:
    """Return the roles of `user`.

    Admins are Django's staff users, and have every role. `annotator` and `auditor` are groups. Two roles are
    derived: `member` is any authenticated user, and `reviewer` is an annotator or an auditor.
    """
    if user.is_staff:
        return {*ROLES, "member", "reviewer"}
    if not user.is_authenticated:
        return {"visitor"}
    if not hasattr(user, "group_roles"):
        user.group_roles = set(GROUP_ROLES) & set(user.groups.values_list("name", flat=True))
    roles = {"visitor", "member", *user.group_roles}
    if user.group_roles:
        roles.add("reviewer")
    return roles


def get_authenticated_user(request: HttpRequest) -> User:
    """Return `request.user` as a `User`. The request's route must require a login."""
    assert isinstance(request.user, User)
    return request.user


def iter_url_patterns(routes: Sequence[UrlRoute]) -> Iterator[URLPattern]:
    """Yield every URL pattern in `routes`, including those of nested resolvers."""
    for route in routes:
        if isinstance(route, URLResolver):
            yield from iter_url_patterns(route.url_patterns)
        else:
            yield route


def apply_route_roles(routes_by_role: Mapping[str, Sequence[UrlRoute]]) -> list[UrlRoute]:
    """Make each route require the role that it is listed under, and return all the routes."""
    all_routes: list[UrlRoute] = []
    for role, routes in routes_by_role.items():
        for pattern in iter_url_patterns(routes):
            pattern.callback = _wrap_view_with_role(pattern.callback, role)
        all_routes.extend(routes)
    return all_routes


def _wrap_view_with_role(view: Callable[..., Any], role: str) -> Callable[..., Any]:
    """Return a wrapper of `view` with a `role` attribute. `view` may serve other routes, so it is not modified."""

    @wraps(view)
    def call_view(*args: Any, **kwargs: Any) -> Any:
        return view(*args, **kwargs)

    call_view.__dict__["role"] = role
    return call_view


class RoleMiddleware(MiddlewareMixin):
    """Enforces the required role of each page. `RolePermission` does so for API views."""

    def process_view(self, request: HttpRequest, view: Any, *_: Any) -> HttpResponse | None:
        required_role = getattr(view, "role", None)
        # DRF authenticates an API view's token after the middleware has run.
        is_api_view = required_role is not None and hasattr(view, "cls")
        if required_role == "visitor" or is_api_view or required_role in get_user_roles(request.user):
            return None
        if request.user.is_authenticated:
            raise PermissionDenied
        return redirect_to_login(request.get_full_path())


class RolePermission(BasePermission):
    """Enforces the required role of each API view. An unsafe method on a visitor route requires `admin`."""

    def has_permission(self, request: Request, view: Any) -> bool:
        view_function = getattr(request.resolver_match, "func", None)
        required_role = getattr(view_function, "role", None)
        if required_role == "visitor" and request.method not in SAFE_METHODS:
            required_role = "admin"
        return required_role in get_user_roles(request.user)


def build_roles_context(request: HttpRequest) -> dict[str, Any]:
    """Provide the template variable `roles`. An error page can render before `request.user` is set."""
    return {"roles": get_user_roles(request.user) if hasattr(request, "user") else {"visitor"}}
