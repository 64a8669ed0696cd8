"""The heartbeat of a worker cluster."""

from django.db import models

from tasks_app.fields import SanitizedJSONField


class Worker(models.Model):
    """A running worker cluster. `key_variables` are the names, never the values, of its API keys."""

    name = models.CharField(max_length=80, unique=True)
    key_variables = SanitizedJSONField(default=list)
    seen_at = models.DateTimeField()
