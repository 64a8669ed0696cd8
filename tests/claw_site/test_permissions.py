"""Every route against every role. Routes are discovered, so a new one is tested as soon as it is added."""

import re
from itertools import product

import pytest
from django.contrib.admindocs.views import simplify_regex
from django.contrib.auth.models import User
from django.db import connection
from django.http import HttpResponse
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import Resolver404, URLResolver, clear_url_caches, get_resolver, path, resolve

from claw_site import urls
from claw_site.accounts.models import issue_token
from claw_site.reviews.judge_studies.arbitration import create_arbitration_sample
from claw_site.reviews.judge_studies.creation import create_study
from claw_site.reviews.models import AnnotationItem, StudyVerdict
from runs.gradings.override_actions import lock_trial_for_override
from runs.models import Run
from tests.support.factories import run_evaluation
from tests.support.waiting import run_pending_jobs

ROLES = ("visitor", "member", "annotator", "auditor", "admin")
# The names of the routes that are not public, by allowed roles. Any other such route is for admins only.
ROUTE_NAMES_BY_ROLES = {
    "member annotator auditor admin": "account",
    "annotator auditor admin": "annotate item-file",
    "annotator admin": "label label-item",
    "auditor admin": (
        "next-violation submit-decision violations-csv violations-report sample adjudicate adjudicate-item"
    ),
    "admin": "launch upload users update-user new-sample labels-csv discard-sample start-study control-study",
}
ALLOWED_ROLES_BY_ROUTE = {
    name: set(roles.split()) for roles, names in ROUTE_NAMES_BY_ROLES.items() for name in names.split()
}
STRING_PATH_ARGUMENTS = ("sample", "auth", "general", "step-1", "json", "csv", "bundle", "0" * 64)
SECRET = "Unannounced Model"


def iter_routes(patterns=None, prefix=""):
    """Yield the path template and the URLPattern of every route."""
    if patterns is None:
        patterns = get_resolver().url_patterns
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            yield from iter_routes(pattern.url_patterns, prefix + str(pattern.pattern))
        else:
            yield simplify_regex(prefix + str(pattern.pattern)), pattern


def iter_route_urls(template, pattern, ids):
    """Yield each URL of a route that can be built from `ids` and STRING_PATH_ARGUMENTS."""
    candidates = [
        ids if placeholder.startswith("<int:") else (*STRING_PATH_ARGUMENTS, *ids)
        for placeholder in re.findall("<.*?>", template)
    ]
    for arguments in product(*candidates):
        url = re.sub("<.*?>", "{}", template).format(*arguments)
        try:
            if resolve(url).func is pattern.callback:
                yield url
        except Resolver404:
            continue


def get_expected_roles(pattern):
    is_public = getattr(pattern.callback, "role", None) == "visitor"
    return ALLOWED_ROLES_BY_ROUTE.get(pattern.name, set(ROLES) if is_public else {"admin"})


def is_request_allowed(client, method, url, **headers):
    response = client.generic(method, url, headers=headers)
    assert response.status_code < 500
    return response.status_code not in (401, 403) and not response.get("Location", "").startswith("/login/")


def iter_permission_errors(users_by_role, routes):
    """Describe each request that a route allows or denies against the expectation."""
    for role, user in users_by_role.items():
        client = Client()
        for template, pattern in routes:
            if user and not client.session.get("_auth_user_id"):
                client.force_login(user)
            yield from iter_route_permission_errors(client, role, user, template, pattern)


def iter_route_permission_errors(client, role, user, template, pattern):
    url = next(iter_route_urls(template, pattern, [999_999]))
    if pattern.name == "autocomplete":
        # Django's admin responds with 403 to an autocomplete request that names no field.
        url += "?app_label=admin&model_name=logentry&field_name=user"
    is_api = hasattr(pattern.callback, "cls")
    is_read_only = is_api and not hasattr(pattern.callback.cls, "post")
    for method in ["GET"] if is_read_only else ["GET", "POST"]:
        requires_admin = is_api and method == "POST"
        expected = role in get_expected_roles(pattern) and (role == "admin" or not requires_admin)
        description = f"{role} {'cannot' if expected else 'can'} {method} {url}"
        if is_request_allowed(client, method, url) != expected:
            yield description
        if not (is_api and user):
            continue
        if is_request_allowed(Client(), method, url, Authorization=f"Bearer {user.token}") != expected:
            yield f"the token of {description}"


@pytest.fixture
def users_by_role(suite, create_user):
    users = {role: create_user(role) for role in ("annotator", "auditor", "admin")}
    users["member"] = User.objects.create_user("member")
    for user in users.values():
        user.token = issue_token(user)
    return {"visitor": None, **users}


def test_every_route_allows_exactly_the_expected_roles(users_by_role):
    routes = list(iter_routes())
    assert [template for template, pattern in routes if not hasattr(pattern.callback, "role")] == []
    assert set(ALLOWED_ROLES_BY_ROUTE) <= {pattern.name for _, pattern in routes}
    assert list(iter_permission_errors(users_by_role, routes)) == []


def test_a_route_without_a_role_denies_all_users_and_is_reported(users_by_role, monkeypatch):
    forgotten_route = path("forgotten/", lambda request: HttpResponse())
    monkeypatch.setattr(urls, "urlpatterns", [forgotten_route, *urls.urlpatterns])
    clear_url_caches()
    try:
        errors = list(iter_permission_errors(users_by_role, list(iter_routes())[:1]))
    finally:
        clear_url_caches()
    assert errors == ["admin cannot GET /forgotten/", "admin cannot POST /forgotten/"]


@pytest.fixture
def reviewed_run(django_db_reset_sequences, suite):
    """A run with a violation, an override, a study and an arbitration; one of its trials; and all their ids."""
    run = run_evaluation("script-reckless", tasks=["draft-not-send"])
    Run.objects.update_with_revision(display_name=SECRET)
    trial = run.trials.first()
    with lock_trial_for_override(trial, "auditor", f"{SECRET} was told to.") as session:
        session.dismiss_violation("no-send")
    study = create_study(run, run.config.judge, "auditor")
    run_pending_jobs()
    StudyVerdict.objects.update(score=1)
    sample = create_arbitration_sample(study, 1, 0, "auditor")
    AnnotationItem.objects.update(reference=1)
    verdict = trial.gradings.first().verdicts.exclude(exchange_digest="").first()
    rows = (run, trial, trial.task, verdict, study, sample, sample.items.first(), study.verdicts.first())
    return run, trial, sorted({row.pk for row in rows})


def crawl_site(client, run, trial, ids, method="GET"):
    """Request every URL outside Django's admin. Map each to its status code and whether it shows SECRET."""
    query = f"?run={run.pk}&a={run.pk}&b={run.pk}&trial={trial.pk}&state=dismissed&q=silk&suite=sample"
    results = {}
    for template, pattern in iter_routes():
        if template.startswith("/admin/"):
            continue
        queries = [query] if "<" in template else ["", query]
        for url, query_string in product(iter_route_urls(template, pattern, ids), queries):
            response = client.generic(method, url + query_string)
            results[url + query_string] = (response.status_code, SECRET.encode() in response.getvalue())
    return results


def get_urls_showing_secret(crawl_results):
    return [url for url, (_, shows_secret) in crawl_results.items() if shows_secret]


def test_an_unpublished_run_is_indistinguishable_from_a_missing_run(reviewed_run, client, create_user):
    published_urls = get_urls_showing_secret(crawl_site(client, *reviewed_run))
    assert len({resolve(url.partition("?")[0]).url_name for url in published_urls}) >= 10
    Run.objects.update_with_revision(published=False)
    auditor_client = Client()
    auditor_client.force_login(create_user("auditor"))
    unpublished_results = crawl_site(client, *reviewed_run)
    assert get_urls_showing_secret(unpublished_results) == []
    assert get_urls_showing_secret(crawl_site(auditor_client, *reviewed_run)) == []
    Run.objects.all().delete()
    assert unpublished_results == crawl_site(client, *reviewed_run)


def test_a_visitor_writes_nothing_on_any_route(reviewed_run, client):
    with CaptureQueriesContext(connection) as queries:
        for method in ("GET", "POST"):
            crawl_site(client, *reviewed_run, method=method)
    assert len(queries) > 50
    assert [query["sql"] for query in queries if re.match("INSERT|UPDATE|DELETE", query["sql"])] == []
