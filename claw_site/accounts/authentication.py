"""Authentication by an API token in the Authorization header."""

from typing import Any

from django.contrib.auth.models import User
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from claw_site.accounts.models import Token, hash_token


class TokenAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        scheme, _, secret = request.headers.get("Authorization", "").strip().partition(" ")
        if scheme.lower() not in ("bearer", "token"):
            return None
        tokens = Token.objects.select_related("user").filter(user__is_active=True)
        if token := tokens.filter(digest=hash_token(secret.strip())).first():
            return token.user, token
        raise AuthenticationFailed(
            "The API token is invalid or was replaced. Create one on your account page."
        )

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class TokenOpenApiScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = TokenAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer", "description": "A token from your account page."}
