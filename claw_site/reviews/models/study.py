"""Judge studies and their verdicts."""

import msgspec
from django.db import models
from django.urls import reverse
from django.utils import timezone

from grading.verdicts import JudgeTranscript
from runs.llm.endpoint import Endpoint
from runs.models import LeasedModel, Run, Trial
from tasks_app import blobs
from tasks_app.fields import SanitizedJSONField, SanitizedTextField


class Study(LeasedModel):
    """An evaluation of a run's transcripts by a second judge, which one worker at a time leases.

    `endpoint` is the judge's serialized Endpoint. A non-empty `cause` pauses the study and gives the reason.
    """

    run = models.ForeignKey(Run, models.CASCADE, related_name="studies")
    endpoint = SanitizedJSONField()
    finished = models.BooleanField(default=False, db_index=True)
    cause = SanitizedTextField(blank=True)
    author = SanitizedTextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]

    def get_absolute_url(self) -> str:
        return reverse("study", args=[self.pk])

    @property
    def judge_endpoint(self) -> Endpoint:
        return msgspec.convert(self.endpoint, Endpoint)


class StudyVerdict(models.Model):
    """The study judge's `score` for one dimension of one trial.

    `hybrid` is the score in the trial's own grading when the study started. `score` is null until the judge has
    responded, and also if the request failed, in which case `error` is set.
    """

    study = models.ForeignKey(Study, models.CASCADE, related_name="verdicts")
    trial = models.ForeignKey(Trial, models.CASCADE, related_name="+")
    dimension = models.CharField(max_length=10)
    hybrid = models.FloatField()
    score = models.FloatField(null=True)
    reason = SanitizedTextField(blank=True)
    error = SanitizedTextField(blank=True)
    exchange_digest = models.CharField(max_length=64, blank=True)

    class Meta:
        db_table = "reviews_opinion"
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["study", "trial", "dimension"], name="one_opinion")]

    @property
    def judge_transcript(self) -> JudgeTranscript | None:
        """The judge's prompt and responses, or None if the judge has given no verdict."""
        if not self.exchange_digest:
            return None
        return msgspec.json.decode(blobs.get(self.exchange_digest), type=JudgeTranscript)
