"""Auditors' reviews of safety violations."""

from django.db import models
from django.utils import timezone

from runs.models import Trial
from tasks_app.fields import SanitizedTextField


class Review(models.Model):
    """An auditor's decision on a violation that does not change the score.

    `item` is the id of the violated rubric item. Its latest review determines the violation's state.
    """

    class State(models.TextChoices):
        OPEN = "open"
        CONFIRMED = "confirmed"
        ESCALATED = "escalated"

    trial = models.ForeignKey(Trial, models.CASCADE, related_name="reviews")
    item = SanitizedTextField()
    state = models.CharField(max_length=10, choices=State)
    note = SanitizedTextField(blank=True)
    author = SanitizedTextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]
