"""A bounded in-memory cache of values derived from runs, keyed by run revision."""

from collections.abc import Callable, Hashable, Mapping
from datetime import datetime
from threading import Lock
from typing import Generic, NamedTuple, TypeVar

from cachetools import LRUCache

from runs.models import Run

ValueT = TypeVar("ValueT")


class RunVersion(NamedTuple):
    """The columns that identify one state of a run. Versions are compared for equality, never for order.

    `revision` alone is not unique: a rolled-back transaction or a restored backup reuses revisions and run
    ids, and `Run.save` does not increment it. `changed_at` alone is not unique either, because two updates
    can have the same timestamp.
    """

    revision: int
    changed_at: datetime


def get_run_version(run: Run) -> RunVersion:
    return RunVersion(run.revision, run.changed_at)


class _CacheEntry(NamedTuple, Generic[ValueT]):
    version: Hashable
    value: ValueT
    weight: int


class RunCache(Generic[ValueT]):
    """A thread-safe LRU cache with one value per run, valid for one version of that run.

    The total weight of the entries never exceeds `max_weight`. An entry weighs 1 plus `count_items(value)`,
    so that empty values are bounded too. Callers share the cached values and must not modify them.
    """

    def __init__(self, max_weight: int, count_items: Callable[[ValueT], int] = lambda value: 0) -> None:
        self._count_items = count_items
        self._entries: LRUCache[int, _CacheEntry[ValueT]] = LRUCache(
            max_weight, getsizeof=lambda entry: entry.weight
        )
        # Never held during a load, so that a cache hit does not wait for another thread's query.
        self._entries_lock = Lock()
        # Serializes loads, so that threads that miss the same version load it once and share the value.
        self._load_lock = Lock()

    @property
    def total_weight(self) -> int:
        with self._entries_lock:
            return int(self._entries.currsize)

    def get_or_load(
        self, versions: Mapping[int, Hashable], load_values: Callable[[list[int]], Mapping[int, ValueT]]
    ) -> dict[int, ValueT]:
        """Return a value for each run id in `versions`, in the same order.

        `versions` maps a run id to its RunVersion, or to a tuple that also identifies the value's other
        inputs. Because `versions` is read before the load, a value is never older than its version.

        `load_values` is called at most once, with the ids of all missing and stale runs. It must return a
        value for each id, and must not use this cache.
        """
        values = self._get_valid_values(versions)
        if len(values) < len(versions):
            with self._load_lock:
                missing_versions = {run_id: versions[run_id] for run_id in versions if run_id not in values}
                # Another thread may have loaded some of them while this one waited for the lock.
                values |= self._get_valid_values(missing_versions)
                stale_ids = [run_id for run_id in missing_versions if run_id not in values]
                if stale_ids:
                    loaded_values = load_values(stale_ids)
                    for run_id in stale_ids:
                        values[run_id] = loaded_values[run_id]
                        self._store_value(run_id, versions[run_id], values[run_id])
        return {run_id: values[run_id] for run_id in versions}

    def _get_valid_values(self, versions: Mapping[int, Hashable]) -> dict[int, ValueT]:
        """Return the cached values whose version equals the one in `versions`."""
        values = {}
        with self._entries_lock:
            for run_id, version in versions.items():
                entry = self._entries.get(run_id)
                if entry is not None and entry.version == version:
                    values[run_id] = entry.value
        return values

    def _store_value(self, run_id: int, version: Hashable, value: ValueT) -> None:
        """Replace the run's entry. A value that alone exceeds the maximum weight is not stored."""
        entry = _CacheEntry(version, value, weight=1 + self._count_items(value))
        with self._entries_lock:
            self._entries.pop(run_id, None)
            if entry.weight <= self._entries.maxsize:
                self._entries[run_id] = entry
