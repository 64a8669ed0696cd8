"""The state of a run before the regrade that is in progress."""

from django.db import models

from runs.models.run import Run
from tasks_app.fields import SanitizedJSONField


class RegradeCheckpoint(models.Model):
    """What is restored if the regrade of `run` fails or is cancelled. It exists only during the regrade.

    `run_columns` maps column names to values. `trial_columns` has such a mapping, with `id`, for each trial.
    """

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="regrade_checkpoint")
    run_columns = SanitizedJSONField(default=dict)
    trial_columns = SanitizedJSONField(default=list)
