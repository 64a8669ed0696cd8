"""The columns of a lease. `runs.jobs.leases` has the operations on them."""

from django.db import models


class LeasedModel(models.Model):
    """A row that represents background work, which one worker at a time owns until `lease_expires_at`."""

    lease_owner = models.CharField(max_length=80, blank=True)
    lease_expires_at = models.DateTimeField(null=True)

    class Meta:
        abstract = True
