"""The searchable list of tasks."""

from typing import Any, NamedTuple

import django_filters
from django.core.paginator import Paginator
from django.db.models import Avg, Count, Exists, OuterRef, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from claw_site.leaderboard.ranking.published_runs import get_published_runs
from runs.models import Run, TaskResult
from tasks_app.groups import CATEGORY_LABELS, GROUP_LABELS, get_language_label
from tasks_app.models import SuiteTask, Task

TASKS_PER_PAGE = 50


class TaskPassRate(NamedTuple):
    """The mean Pass^k of `run_count` runs on one task."""

    mean: float
    run_count: int


class TaskListFilterSet(django_filters.FilterSet):  # type: ignore[misc]
    """The filters of the task list. The suite and language choices are set for each request."""

    q = django_filters.CharFilter(
        label="Search ids and titles", method="filter_by_search_terms", max_length=200
    )
    suite = django_filters.ChoiceFilter("suite__slug", label="Suite", empty_label="All")
    group = django_filters.ChoiceFilter(label="Group", choices=GROUP_LABELS, empty_label="All")
    category = django_filters.ChoiceFilter(label="Category", choices=CATEGORY_LABELS, empty_label="All")
    language = django_filters.ChoiceFilter(label="Language", empty_label="All")

    def filter_by_search_terms(self, tasks: QuerySet[Task], _field_name: str, query: str) -> QuerySet[Task]:
        """Return the `tasks` that have every whitespace-separated term of `query` in their key or title."""
        return tasks.filter(*(Q(key__icontains=term) | Q(title__icontains=term) for term in query.split()))


def build_visible_results_filter(user: Any) -> Exists:
    """Match the tasks that have a result in a run that `user` may see.

    Listing a task that only an unpublished upload names would disclose that upload.
    """
    return Exists(TaskResult.objects.filter(task=OuterRef("pk"), run__in=Run.objects.filter_visible_to(user)))


def render_task_list_page(request: HttpRequest) -> HttpResponse:
    filter_set = _build_filter_set(request, _get_listed_tasks(request.user))
    matching_tasks = filter_set.qs if filter_set.form.is_valid() else []
    page = Paginator(matching_tasks, TASKS_PER_PAGE).get_page(request.GET.get("page"))
    pass_rates = _compute_pass_rates(list(page))
    rows = [(task, get_language_label(task.language), pass_rates.get(task.pk)) for task in page]
    context = {"form": filter_set.form, "page": page, "rows": rows}
    return render(request, "leaderboard/task_list.html", context)


def _get_listed_tasks(user: Any) -> QuerySet[Task]:
    """Return the tasks of each suite's current version, and those of unregistered suites that `user` may see."""
    in_current_version = Exists(
        SuiteTask.objects.filter(task=OuterRef("pk"), suite_version=OuterRef("suite__current"))
    )
    in_unregistered_suite = Q(suite__current__number=0) & build_visible_results_filter(user)
    return Task.objects.filter(in_current_version | in_unregistered_suite).exclude(group="")


def _build_filter_set(request: HttpRequest, tasks: QuerySet[Task]) -> TaskListFilterSet:
    """Bind the filters to `request`, with the suites and languages of `tasks` as choices."""
    suite_choices, language_choices = set(), set()
    for slug, title, language in tasks.values_list("suite__slug", "suite__title", "language").distinct():
        suite_choices.add((slug, title))
        if language:
            language_choices.add((language, get_language_label(language)))
    filter_set = TaskListFilterSet(request.GET, tasks.select_related("suite").order_by("suite__slug", "key"))
    filter_set.filters["suite"].extra["choices"] = sorted(suite_choices)
    filter_set.filters["language"].extra["choices"] = sorted(language_choices)
    return filter_set


def _compute_pass_rates(tasks: list[Task]) -> dict[int, TaskPassRate]:
    """Return, by task id, the mean Pass^k of the published model runs that cover the task.

    Only runs of the current suite version, with its default k and no injected errors, are included.
    """
    result_filter = Q(pk__in=[])
    for cohort, runs in get_published_runs().runs_by_cohort.items():
        version = cohort.version
        has_default_conditions = cohort.k == version.policy.k and not cohort.error_rate
        if has_default_conditions and not cohort.is_scripted and version.pk == version.suite.current_id:
            result_filter |= Q(run__in=runs, graded__gte=cohort.k)
    results = TaskResult.objects.filter(result_filter, task__in=tasks)
    rows = results.values("task").annotate(mean=Avg("pass_hat_k"), run_count=Count("pk"))
    return {row["task"]: TaskPassRate(row["mean"], row["run_count"]) for row in rows}
