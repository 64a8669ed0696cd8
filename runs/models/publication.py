"""Requests to publish an uploaded run once its check has finished."""

from django.db import models

from runs.models.run import Run
from tasks_app.fields import SanitizedTextField


class AlarmAcceptance(models.TextChoices):
    """The alarms despite which a run may be published. IMPORT is all but those that recomputation raises."""

    NONE = "none"
    KEYS = "keys"
    IMPORT = "import"
    ALL = "all"


class PublicationRequest(models.Model):
    """A pending publication. It is deleted once the run is published, or is refused for an unaccepted alarm."""

    run = models.OneToOneField(Run, models.CASCADE, related_name="publication_request")
    author = SanitizedTextField()
    acceptance = models.CharField(max_length=10, choices=AlarmAcceptance)
