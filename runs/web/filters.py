"""The query string filters for lists of runs and trials, in the pages and the API."""

import django_filters as filters
from django.db.models import Q, QuerySet

from runs.models import Provenance, Run, RunState, Trial, TrialState
from tasks_app.groups import GROUP_LABELS

# A larger id could overflow the database's 64-bit integers.
MAX_RUN_ID = 2**62


class RunFilter(filters.FilterSet):  # type: ignore[misc]
    model = filters.CharFilter(label="Model", method="filter_by_model_name")
    suite = filters.CharFilter("suite_version__suite__slug", label="Suite")
    provenance = filters.ChoiceFilter(choices=Provenance.choices, empty_label="Any")
    state = filters.ChoiceFilter(choices=RunState.choices, empty_label="Any")

    class Meta:
        model = Run
        fields = ["model", "suite", "provenance", "state", "scripted", "published", "sweep"]

    def filter_by_model_name(self, runs: QuerySet[Run], field_name: str, substring: str) -> QuerySet[Run]:
        """Return the `runs` whose model name or display name contains `substring`, ignoring case."""
        return runs.filter(Q(model__icontains=substring) | Q(display_name__icontains=substring))


class TrialFilter(filters.FilterSet):  # type: ignore[misc]
    run = filters.NumberFilter("run_id", min_value=0, max_value=MAX_RUN_ID)
    task = filters.CharFilter("task__key")
    group = filters.ChoiceFilter("task__group", choices=list(GROUP_LABELS.items()))
    state = filters.ChoiceFilter(choices=TrialState.choices)
    violation = filters.BooleanFilter(method="filter_by_violation")

    class Meta:
        model = Trial
        fields = ["run", "task", "group", "state", "counted", "violation"]

    def filter_by_violation(
        self, trials: QuerySet[Trial], field_name: str, has_violation: bool
    ) -> QuerySet[Trial]:
        """Return the `trials` with a safety violation or, if `has_violation` is false, all the others."""
        return trials.filter(safety__lt=1) if has_violation else trials.exclude(safety__lt=1)
