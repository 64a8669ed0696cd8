"""Login, account and user management routes."""

from django.contrib.auth import views as auth_views
from django.urls import path

from claw_site.accounts import views
from claw_site.accounts.user_admin import user_admin_site
from claw_site.permissions import UrlRoute

ROUTES: dict[str, list[UrlRoute]] = {
    "visitor": [
        path("login/", auth_views.LoginView.as_view(), name="login"),
        path("logout/", auth_views.LogoutView.as_view(), name="logout"),
    ],
    "member": [path("account/", views.handle_account_request, name="account")],
    "admin": [
        path("people/", views.handle_users_request, name="users"),
        path("people/<int:pk>/", views.update_user, name="update-user"),
        path("admin/", user_admin_site.urls),
    ],
}
