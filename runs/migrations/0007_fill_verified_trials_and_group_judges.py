"""Compute the values of the columns that the previous migration added."""

from typing import Any

from django.db import migrations
from django.db.models import Count, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce

PAPER_SUBMITTER = "The Claw-Eval paper (arXiv:2604.06132)"
PAPER_JUDGES_BY_GROUP = {
    "general": ["Gemini 3 Flash"],
    "multimodal": ["Gemini 3 Flash"],
    "multi_turn": ["Claude Opus 4.6"],
}
VERIFIED_GRADING_KINDS = ("graded", "recomputed")


def count_trials(apps: Any, _schema_editor: Any) -> None:
    task_trials = apps.get_model("runs", "Trial").objects.filter(run=OuterRef("run"), task=OuterRef("task"))

    def build_count(condition: Q) -> Coalesce:
        counts = task_trials.filter(condition).order_by().values("task").annotate(trial_count=Count("pk"))
        return Coalesce(Subquery(counts.values("trial_count")), 0)

    is_verified = (
        Q(run__provenance="run")
        | Q(grading__kind__in=VERIFIED_GRADING_KINDS)
        | Q(grading__basis__kind__in=VERIFIED_GRADING_KINDS)
    )
    apps.get_model("runs", "TaskResult").objects.filter(reported=False).update(
        verified=build_count(is_verified & Q(counted=True, score__isnull=False)),
        discarded=build_count(Q(counted=False)),
    )


def assign_judges_to_groups(apps: Any, _schema_editor: Any) -> None:
    runs = apps.get_model("runs", "Run").objects
    runs.filter(submitter=PAPER_SUBMITTER).update(judges_by_group=PAPER_JUDGES_BY_GROUP)
    for run_id, config in list(runs.values_list("pk", "settings")):
        if not config.get("group_judges") or config.get("recorded_judge"):
            continue
        judges_by_group = {}
        for group in PAPER_JUDGES_BY_GROUP:
            if judge := config["group_judges"].get(group, config.get("judge")):
                judges_by_group[group] = [judge["model"]]
        runs.filter(pk=run_id).update(judges_by_group=judges_by_group)


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0006_verified_trials_and_group_judges"),
    ]

    operations = [
        migrations.RunPython(count_trials, migrations.RunPython.noop),
        migrations.RunPython(assign_judges_to_groups, migrations.RunPython.noop),
    ]
