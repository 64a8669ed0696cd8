"""Suites, tasks and their versions. A suite version pins immutable versions of tasks and rubrics."""

from functools import cached_property, lru_cache

import msgspec
from django.db import models
from django.urls import reverse

from grading.rubric import Rubric
from grading.scoring import ScoringPolicy
from tasks_app import blobs
from tasks_app.fields import SanitizedJSONField, SanitizedTextField
from tasks_app.groups import CATEGORY_LABELS, GROUP_LABELS
from tasks_app.spec import SnapshotPlan, TaskSpec

OFFICIAL_SUITE_SLUG = "claw-eval"


class Suite(models.Model):
    """A named set of tasks. `current` is its most recently registered version.

    `source_digest` is set only for the built-in suite, to skip its registration while its files are unchanged.
    """

    slug = models.SlugField(unique=True, max_length=80)
    title = SanitizedTextField()
    description = SanitizedTextField(blank=True)
    private = models.BooleanField(default=False, help_text="Hides rubrics and evidence from visitors.")
    current = models.ForeignKey("SuiteVersion", models.PROTECT, null=True, related_name="+")
    source_digest = models.CharField(max_length=64, blank=True)
    changed_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return self.title


class SuiteVersion(models.Model):
    """One version of a suite: a scoring policy and a set of `SuiteTask` rows, identified by `digest`.

    `sizes` maps each group and category to its task count. Version 0 is a placeholder for a suite whose
    tasks have not been registered, and of which only the sizes are known.
    """

    suite = models.ForeignKey(Suite, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    digest = models.CharField(max_length=64)
    commit = SanitizedTextField(blank=True)
    scoring = SanitizedJSONField(default=dict)
    sizes = SanitizedJSONField(default=dict)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["suite", "number"], name="one_suite_version")]

    def __str__(self) -> str:
        return f"{self.suite.title} v{self.number}" if self.is_registered else self.suite.title

    @property
    def is_registered(self) -> bool:
        return self.number > 0

    @property
    def is_unregistered_official(self) -> bool:
        """Whether this is version 0 of the official suite, in which tasks are identified by their id's number."""
        return not self.is_registered and self.suite.slug == OFFICIAL_SUITE_SLUG

    @cached_property
    def policy(self) -> ScoringPolicy:
        return msgspec.convert(self.scoring, ScoringPolicy)


class Task(models.Model):
    """The unversioned metadata of a task. A task that is known only from uploads has no versions.

    Tasks that are not independent, such as translations of each other, have the same `cluster`. A task with
    an empty `group` is unknown to its suite, and is excluded from every board.
    """

    suite = models.ForeignKey(Suite, models.CASCADE, related_name="tasks")
    key = SanitizedTextField()
    title = SanitizedTextField(blank=True)
    group = models.CharField(max_length=20, choices=GROUP_LABELS, blank=True)
    category = models.CharField(max_length=20, choices=CATEGORY_LABELS, blank=True)
    language = models.CharField(max_length=12, blank=True)
    cluster = SanitizedTextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["suite", "key"], name="one_task_key")]

    def __str__(self) -> str:
        return self.key

    def get_absolute_url(self) -> str:
        return reverse("task", args=[self.pk])


class TaskDefinition(msgspec.Struct, frozen=True, rename={"spec": "brief"}):
    """Everything in a task that affects a trial's evidence. Changing it requires a new run, not a regrade."""

    spec: TaskSpec
    snapshot: SnapshotPlan


@lru_cache(maxsize=512)
def _load_definition(digest: str) -> TaskDefinition:
    return msgspec.json.decode(blobs.get(digest), type=TaskDefinition)


@lru_cache(maxsize=512)
def _load_rubric_and_store_files(digest: str) -> Rubric:
    return msgspec.json.decode(blobs.get(digest), type=Rubric)


class ContentVersion(models.Model):
    """An immutable version of a task's content. `digest` identifies a blob, which refers to files by digest."""

    task = models.ForeignKey(Task, models.CASCADE)
    digest = models.CharField(max_length=64)

    class Meta:
        abstract = True
        constraints = [models.UniqueConstraint(fields=["task", "digest"], name="one_%(class)s")]


class TaskVersion(ContentVersion):
    """A stored `TaskDefinition`."""

    @property
    def definition(self) -> TaskDefinition:
        return _load_definition(self.digest)


class RubricVersion(ContentVersion):
    """A stored `Rubric`."""

    @property
    def rubric(self) -> Rubric:
        return _load_rubric_and_store_files(self.digest)


class SuiteTask(models.Model):
    """The task version and the rubric version that a suite version pins for one task.

    `rubric_items` is the number of rubric items and safety rules. `why_not` is the reason why the task cannot
    run, such as a missing file, and is empty if it can. `solutions` maps script names to their steps.
    """

    suite_version = models.ForeignKey(SuiteVersion, models.CASCADE, related_name="members")
    task = models.ForeignKey(Task, models.CASCADE, related_name="memberships")
    task_version = models.ForeignKey(TaskVersion, models.PROTECT)
    rubric_version = models.ForeignKey(RubricVersion, models.PROTECT)
    rubric_items = models.PositiveIntegerField()
    why_not = SanitizedTextField(blank=True)
    solutions = SanitizedJSONField(default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["suite_version", "task"], name="one_membership")]
