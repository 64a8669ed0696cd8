import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.test import Client

from claw_site.accounts.models import Token, hash_token
from claw_site.permissions import get_user_roles
from tests.support.factories import run_evaluation


def can_log_in(username, password, client=None):
    return (client or Client()).post(
        "/login/", {"username": username, "password": password}
    ).status_code == 302


def get_assigned_roles(username):
    return get_user_roles(User.objects.get(username=username)) & {"annotator", "auditor", "admin"}


@pytest.fixture
def admin(client, create_user):
    client.force_login(user := create_user("admin"))
    return user


def test_an_admin_creates_a_user_sets_their_roles_and_deactivates_them(client, admin):
    response = client.post("/people/", {"username": "林", "roles": ["annotator"]})
    password = response.context["password"]
    user_url = f"/people/{response.context['account'].pk}/"
    assert "no-store" in response["Cache-Control"]
    assert can_log_in("林", password) and get_assigned_roles("林") == {"annotator"}
    client.post(user_url, {"action": "roles", "roles": ["auditor"]})
    assert get_assigned_roles("林") == {"auditor"}
    client.post(user_url, {"action": "deactivate"})
    assert not can_log_in("林", password)
    client.post(user_url, {"action": "reactivate"})
    new_password = client.post(user_url, {"action": "password"}).context["password"]
    assert can_log_in("林", new_password) and not can_log_in("林", password)


@pytest.mark.parametrize(
    ("form_data", "expected_error"),
    [
        ({"username": "ADMIN"}, "A user named ADMIN already exists."),
        ({"username": "<b>"}, "Enter a valid username"),
        ({"username": "new", "roles": ["owner"]}, "owner is not one of"),
    ],
)
def test_an_invalid_user_is_rejected_with_the_reason(client, admin, form_data, expected_error):
    assert expected_error in client.post("/people/", form_data).text
    assert User.objects.count() == 1


def test_the_last_admin_cannot_lock_everyone_out(client, admin):
    for action in ("roles", "deactivate"):
        assert (
            "Only another admin" in client.post(f"/people/{admin.pk}/", {"action": action}, follow=True).text
        )
    assert User.objects.get(is_staff=True, is_active=True) == admin


def test_changing_a_password_ends_the_other_sessions(client, admin):
    other_client = Client()
    assert can_log_in("admin", "password", other_client)
    form_data = {
        "action": "password",
        "new_password1": "a long new phrase",
        "new_password2": "a long new phrase",
    }
    assert (
        "old password was entered incorrectly"
        in client.post("/account/", {**form_data, "old_password": "x"}).text
    )
    client.post("/account/", {**form_data, "old_password": "password"})
    assert (client.get("/account/").status_code, other_client.get("/account/").status_code) == (200, 302)
    assert can_log_in("admin", "a long new phrase")


def test_a_token_is_shown_once_stored_as_a_hash_and_can_be_replaced_or_revoked(suite, client, admin):
    run = run_evaluation("script-careful", tasks=["free-hour"], publish=False)

    def get_status(header):
        return Client().get(f"/api/v1/runs/{run.pk}/", headers={"Authorization": header}).status_code

    first_token = client.post("/account/", {"action": "token"}).context["secret"]
    assert first_token not in client.get("/account/").text + str(list(Token.objects.values()))
    headers = (f"Bearer {first_token}", f"token {first_token}", "", "Bearer é")
    assert [get_status(header) for header in headers] == [200, 200, 404, 401]
    assert get_status(f"Bearer {Token.objects.get().digest}") == 401
    second_token = client.post("/account/", {"action": "token"}).context["secret"]
    assert (get_status(f"Bearer {first_token}"), get_status(f"Bearer {second_token}")) == (401, 200)
    User.objects.update(is_active=False)
    assert get_status(f"Bearer {second_token}") == 401
    User.objects.update(is_active=True)
    client.post("/account/", {"action": "revoke"})
    assert get_status(f"Bearer {second_token}") == 401


def test_the_command_creates_a_token(admin, capsys, monkeypatch):
    monkeypatch.setattr("claw_site.management.commands.token.Command.requires_data_directory", False)
    call_command("token", "admin")
    assert Token.objects.get(digest=hash_token(capsys.readouterr().out.strip())).user == admin
    with pytest.raises(CommandError, match="There is no user `nobody`"):
        call_command("token", "nobody")


def test_ten_wrong_passwords_lock_out_only_that_username(create_user):
    create_user("auditor")
    create_user("annotator")
    assert not any(can_log_in("auditor", "wrong") for _ in range(10))
    locked = Client().post("/login/", {"username": "auditor", "password": "password"})
    assert locked.status_code == 429
    assert "cannot log in from your IP address for 15 min" in " ".join(locked.text.split())
    assert can_log_in("annotator", "password")


def test_djangos_admin_serves_users_only(client, admin):
    models = [
        model["object_name"] for app in client.get("/admin/").context["app_list"] for model in app["models"]
    ]
    assert models == ["User"]
    assert client.get(f"/admin/auth/user/{admin.pk}/change/").status_code == 200


def test_an_admin_can_be_created_in_a_new_data_directory(cli):
    cli("createsuperuser", "--noinput", "--username", "ada", "--email", "ada@example.org")
    assert cli("token", "ada").stdout.startswith("claw_")
