"""Forms that create users and set their roles and passwords."""

from typing import Any

from django import forms
from django.contrib.auth.forms import PasswordChangeForm
from django.contrib.auth.models import Group, User
from django.contrib.auth.validators import UnicodeUsernameValidator

from claw_site.permissions import GROUP_ROLES

ROLE_CHOICES = {"annotator": "Annotator", "auditor": "Auditor", "admin": "Admin"}


class AccountPasswordForm(PasswordChangeForm):
    """Django's password form, without autofocus because it is one section of the account page."""

    def __init__(self, user: User, data: Any) -> None:
        super().__init__(user, data)
        del self.fields["old_password"].widget.attrs["autofocus"]
        self.fields["new_password1"].help_text = "At least 8 characters, and not a common one."
        self.fields["new_password2"].help_text = ""


class UserRolesForm(forms.Form):
    roles = forms.MultipleChoiceField(choices=ROLE_CHOICES, required=False)

    def save_roles(self, user: User) -> None:
        roles = self.cleaned_data["roles"]
        user.is_staff = user.is_superuser = "admin" in roles
        user.save()
        groups = [Group.objects.get_or_create(name=role)[0] for role in GROUP_ROLES if role in roles]
        user.groups.set(groups)


class CreateUserForm(UserRolesForm):
    username = forms.CharField(
        max_length=150, validators=[UnicodeUsernameValidator()], help_text="Shown beside their overrides."
    )

    def clean_username(self) -> str:
        username: str = User.normalize_username(self.cleaned_data["username"])
        if User.objects.filter(username__iexact=username).exists():
            raise forms.ValidationError(f"A user named {username} already exists.")
        return username
