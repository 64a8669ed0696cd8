"""The account page, and the admin's user management page."""

import secrets

from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.models import User
from django.core.paginator import Paginator
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from claw_site.accounts.forms import ROLE_CHOICES, AccountPasswordForm, CreateUserForm, UserRolesForm
from claw_site.accounts.models import Token, issue_token
from claw_site.permissions import get_authenticated_user

USERS_PER_PAGE = 50


@never_cache
def handle_account_request(request: HttpRequest) -> HttpResponse:
    """Show the user's account, and handle a password change or a token's creation or revocation."""
    user = get_authenticated_user(request)
    action = request.POST.get("action")
    form = AccountPasswordForm(user, request.POST if action == "password" else None)
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        messages.success(request, "Your password was changed, and your other sessions were logged out.")
        return redirect("account")
    if action == "revoke":
        Token.objects.filter(user=user).delete()
        messages.success(request, "Your token was revoked.")
        return redirect("account")
    secret = issue_token(user) if action == "token" else ""
    context = {"form": form, "secret": secret, "token": Token.objects.filter(user=user).first()}
    return render(request, "accounts/account.html", context)


def handle_users_request(request: HttpRequest) -> HttpResponse:
    """List the users, and handle the form that creates one."""
    form = CreateUserForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with transaction.atomic():
            new_user = User.objects.create_user(form.cleaned_data["username"])
            form.save_roles(new_user)
            return _reset_password(request, new_user)
    users = User.objects.order_by("-is_active", "username").prefetch_related("groups")
    page = Paginator(users, USERS_PER_PAGE).get_page(request.GET.get("page"))
    rows = [(user, _list_assigned_roles(user)) for user in page]
    context = {"form": form, "page": page, "rows": rows, "role_choices": ROLE_CHOICES}
    return render(request, "accounts/users.html", context)


def _list_assigned_roles(user: User) -> list[str]:
    roles = [group.name for group in user.groups.all()]
    if user.is_staff:
        roles.append("admin")
    return roles


@require_POST
@transaction.atomic
def update_user(request: HttpRequest, pk: int) -> HttpResponse:
    """Change another user's roles, password or active status.

    Admins cannot update themselves, and the admin rows are locked so that two admins cannot demote each
    other concurrently. The site therefore always has an admin.
    """
    admins = User.objects.select_for_update().filter(is_staff=True, is_active=True).order_by("pk")
    is_still_admin = request.user.pk in admins.values_list("pk", flat=True)
    user = get_object_or_404(User, pk=pk)
    action = request.POST.get("action")
    form = UserRolesForm(request.POST)
    if user == request.user or not is_still_admin:
        messages.error(request, "Only another admin can change your roles or deactivate your account.")
    elif action == "password":
        return _reset_password(request, user)
    elif action in ("deactivate", "reactivate"):
        user.is_active = action == "reactivate"
        user.save()
        messages.success(request, f"The account of {user} was {action}d.")
    elif action == "roles" and form.is_valid():
        form.save_roles(user)
        messages.success(request, f"The roles of {user} were saved.")
    else:
        messages.error(request, "Nothing was changed: the form contains an unknown role or action.")
    return redirect("users")


@never_cache
def _reset_password(request: HttpRequest, user: User) -> HttpResponse:
    """Give `user` a random password, and render the page that shows it once.

    This also invalidates the user's sessions and API token, since the old password may have been stolen.
    """
    password = secrets.token_urlsafe(12)
    user.set_password(password)
    user.save()
    Token.objects.filter(user=user).delete()
    return render(request, "accounts/password.html", {"account": user, "password": password})
