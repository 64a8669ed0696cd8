"""API tokens."""

import hashlib
import secrets

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

TOKEN_PREFIX = "claw_"


def hash_token(secret: str) -> str:
    """Return the SHA-256 of a token. A token has 256 random bits, so a slow password hash adds nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


class Token(models.Model):
    """A user's API token. Only its hash is stored."""

    user = models.OneToOneField(User, models.CASCADE, related_name="api_token")
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)


def issue_token(user: User) -> str:
    """Create a token for `user`, replacing any existing one, and return its secret, which is not stored."""
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    Token.objects.update_or_create(
        user=user, defaults={"digest": hash_token(secret), "created_at": timezone.now()}
    )
    return secret
