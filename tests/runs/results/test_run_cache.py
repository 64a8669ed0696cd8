"""RunCache: version checks, batch loading, eviction and concurrent use."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from threading import Barrier, Event

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from runs.models import Run
from runs.results.run_cache import RunCache, get_run_version

TIMEOUT_SECONDS = 30
THREAD_COUNT = 8


class RecordingLoader:
    """Loads `size` copies of (run id, version) for each run, and records every batch of run ids."""

    def __init__(self, versions, size=1):
        self.versions = versions
        self.size = size
        self.batches = []

    def __call__(self, run_ids):
        self.batches.append(run_ids)
        return {run_id: [(run_id, self.versions[run_id])] * self.size for run_id in run_ids}


def request_batches(cache, versions, size=1):
    """Request `versions` from `cache`, and return the batches of run ids that it loaded."""
    loader = RecordingLoader(versions, size)
    cache.get_or_load(versions, loader)
    return loader.batches


# Versions also decrease and repeat, as they do after a restore.
VERSIONS = st.dictionaries(st.integers(0, 7), st.integers(0, 2))
REQUESTS = st.lists(st.tuples(VERSIONS, st.integers(1, 12)), min_size=5, max_size=30)


@seed(1)
@given(requests=REQUESTS, max_weight=st.integers(1, 40))
def test_any_request_sequence_returns_the_requested_versions_within_the_weight_limit(requests, max_weight):
    cache = RunCache(max_weight, count_items=len)
    for versions, size in requests:
        loader = RecordingLoader(versions, size)
        values = cache.get_or_load(versions, loader)
        assert [(run_id, value[0]) for run_id, value in values.items()] == [
            (run_id, (run_id, version)) for run_id, version in versions.items()
        ]
        assert len(loader.batches) <= 1
        assert cache.total_weight <= max_weight


@seed(2)
@given(requests=REQUESTS)
def test_without_eviction_exactly_the_missing_and_stale_runs_are_loaded(requests):
    cache = RunCache(max_weight=1000, count_items=len)
    cached_versions, cached_weights = {}, {}
    for versions, size in requests:
        stale_ids = [run_id for run_id in versions if cached_versions.get(run_id) != versions[run_id]]
        assert request_batches(cache, versions, size) == ([stale_ids] if stale_ids else [])
        cached_versions |= versions
        cached_weights |= dict.fromkeys(stale_ids, 1 + size)
        assert cache.total_weight == sum(cached_weights.values())


def test_the_least_recently_used_run_is_evicted():
    cache = RunCache(max_weight=2)
    for run_id in (1, 2, 1, 3):
        request_batches(cache, {run_id: 0})
    assert request_batches(cache, {1: 0, 2: 0, 3: 0}) == [[2]]


def test_an_oversized_value_is_not_stored_and_evicts_no_other_run():
    cache = RunCache(max_weight=5, count_items=len)
    request_batches(cache, {1: 0})
    request_batches(cache, {2: 0}, size=5)
    assert request_batches(cache, {1: 0, 2: 0}) == [[2]]


@pytest.mark.parametrize("change", [{"revision": 2}, {"changed_at": datetime(2020, 1, 1, tzinfo=UTC)}])
def test_a_change_of_either_version_column_causes_a_reload(change):
    columns = {"revision": 1, "changed_at": datetime(2026, 1, 1, tzinfo=UTC)}
    cache = RunCache(max_weight=10)
    request_batches(cache, {1: get_run_version(Run(**columns))})
    assert request_batches(cache, {1: get_run_version(Run(**columns))}) == []
    assert request_batches(cache, {1: get_run_version(Run(**columns | change))}) == [[1]]


def test_a_failed_load_raises_and_is_retried_by_the_next_request():
    def fail_load(run_ids):
        raise OSError("database unavailable")

    cache = RunCache(max_weight=10)
    request_batches(cache, {1: 0})
    with pytest.raises(OSError, match="database unavailable"):
        cache.get_or_load({1: 1}, fail_load)
    assert request_batches(cache, {1: 1}) == [[1]]


def test_concurrent_misses_share_one_load():
    cache, loader, barrier = RunCache(max_weight=10), RecordingLoader({1: 0}), Barrier(THREAD_COUNT)

    def request_value(_thread_index):
        barrier.wait(TIMEOUT_SECONDS)
        return cache.get_or_load({1: 0}, load_slowly)[1]

    def load_slowly(run_ids):
        Event().wait(0.05)
        return loader(run_ids)

    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        values = list(executor.map(request_value, range(THREAD_COUNT)))
    assert loader.batches == [[1]]
    assert all(value is values[0] for value in values)


def test_a_hit_does_not_wait_for_a_load_in_another_thread():
    cache = RunCache(max_weight=10)
    request_batches(cache, {1: 0})

    def request_hit_during_load(executor, run_ids):
        return {2: executor.submit(request_batches, cache, {1: 0}).result(TIMEOUT_SECONDS)}

    with ThreadPoolExecutor(1) as executor:
        assert cache.get_or_load({2: 0}, partial(request_hit_during_load, executor)) == {2: []}


def test_threads_that_request_different_versions_each_receive_their_own():
    cache = RunCache(max_weight=8, count_items=len)

    def request_random_versions(thread_seed):
        rng = random.Random(thread_seed)
        for _ in range(300):
            versions = {run_id: rng.randrange(3) for run_id in rng.sample(range(6), 3)}
            values = cache.get_or_load(versions, RecordingLoader(versions))
            assert values == {run_id: [(run_id, version)] for run_id, version in versions.items()}
            assert cache.total_weight <= 8

    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        list(executor.map(request_random_versions, range(THREAD_COUNT)))
