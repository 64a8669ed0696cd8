"""Annotation samples, their items and their labels."""

from django.contrib.auth.models import User
from django.db import models
from django.urls import reverse
from django.utils import timezone

from claw_site.reviews.models.study import Study
from runs.models import Trial
from tasks_app.fields import SanitizedTextField
from tasks_app.models import RubricVersion


class Sample(models.Model):
    """Items for blind labeling: judged verdicts or, if `study` is set, that study's verdicts to arbitrate.

    `annotators` is the number of labels that each item needs. Annotators see the items of unpublished runs
    only if `unpublished` is set.
    """

    name = SanitizedTextField()
    study = models.OneToOneField(Study, models.CASCADE, null=True, related_name="arbitration")
    seed = models.BigIntegerField()
    annotators = models.PositiveSmallIntegerField()
    unpublished = models.BooleanField(default=False)
    author = SanitizedTextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]

    def get_absolute_url(self) -> str:
        return reverse("sample", args=[self.pk])


class AnnotationItem(models.Model):
    """A rubric item of one trial, with the grader's `score` at the time when the sample was created.

    A `binary` item accepts only the labels 0 and 1. `study_judge_score` is set only in an arbitration.
    `reference` is the score that the labels resolve to. It is null until the item has all its labels, and while
    the item is `disputed`.
    """

    sample = models.ForeignKey(Sample, models.CASCADE, related_name="items")
    position = models.PositiveIntegerField()
    trial = models.ForeignKey(Trial, models.CASCADE, related_name="items")
    key = SanitizedTextField()
    title = SanitizedTextField()
    rubric = SanitizedTextField()
    rubric_version = models.ForeignKey(RubricVersion, models.PROTECT, null=True, related_name="+")
    binary = models.BooleanField()
    judge = SanitizedTextField()
    score = models.FloatField()
    reason = SanitizedTextField(blank=True)
    study_judge_score = models.FloatField(null=True)
    reference = models.FloatField(null=True)
    disputed = models.BooleanField(default=False)
    agreed = models.BooleanField(default=False, help_text="The reference is the level of the grader's score.")

    class Meta:
        db_table = "reviews_item"
        ordering = ["position"]
        constraints = [models.UniqueConstraint(fields=["sample", "position"], name="one_position")]


class Label(models.Model):
    """One user's score for an item. A null `score` records a skip. `final` marks an adjudicator's label."""

    item = models.ForeignKey(AnnotationItem, models.CASCADE, related_name="labels")
    person = models.ForeignKey(User, models.PROTECT, related_name="labels")
    score = models.FloatField(null=True)
    final = models.BooleanField(default=False)
    note = SanitizedTextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["item", "person"], name="one_label")]
