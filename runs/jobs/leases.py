"""Leases on trials, uploads and studies.

A worker acquires a lease before it processes a row, renews it while it works, and releases it afterwards. If
the worker dies, the lease expires and another worker can acquire it.

Each operation is one conditional UPDATE on a queryset, and returns the number of rows that it changed. Its
`changes` are further columns to write in the same statement.

django-q2 cannot do this: it redelivers a job only after a fixed delay, whether or not the worker is alive.
"""

from datetime import datetime, timedelta
from typing import Any, TypeVar

from django.db.models import Q, QuerySet
from django.utils import timezone

from runs.models import LeasedModel

LeasedModelT = TypeVar("LeasedModelT", bound=LeasedModel)
LEASE_DURATION = timedelta(seconds=20)


def compute_lease_expiry() -> datetime:
    """Return the time at which a lease that is acquired or renewed now expires."""
    return timezone.now() + LEASE_DURATION


def filter_available(rows: QuerySet[LeasedModelT]) -> QuerySet[LeasedModelT]:
    """Return the `rows` that have no lease, or an expired one."""
    return rows.filter(Q(lease_expires_at=None) | Q(lease_expires_at__lte=timezone.now()))


def filter_expired(rows: QuerySet[LeasedModelT]) -> QuerySet[LeasedModelT]:
    """Return the `rows` whose lease was neither renewed nor released in time."""
    return rows.filter(lease_expires_at__lte=timezone.now())


def acquire_leases(rows: QuerySet[LeasedModelT], lease_owner: str, **changes: Any) -> int:
    """Lease the available `rows` to `lease_owner`. Of two concurrent calls, only one acquires a row."""
    return filter_available(rows).update(
        lease_owner=lease_owner, lease_expires_at=compute_lease_expiry(), **changes
    )


def renew_leases(rows: QuerySet[LeasedModelT], lease_owner: str, **changes: Any) -> int:
    """Extend the leases that `lease_owner` has on `rows`.

    An expired lease can be renewed until it is released or another worker acquires it.
    """
    return rows.filter(lease_owner=lease_owner).update(lease_expires_at=compute_lease_expiry(), **changes)


def release_leases(
    rows: QuerySet[LeasedModelT], *, retry_delay: timedelta | None = None, **changes: Any
) -> int:
    """End the leases on `rows`, whoever owns them. With `retry_delay`, the rows stay unavailable that long."""
    available_at = None if retry_delay is None else timezone.now() + retry_delay
    return rows.update(lease_owner="", lease_expires_at=available_at, **changes)
