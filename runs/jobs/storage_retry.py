"""Recovery from transient storage errors, such as a restarting database or a full disk."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from asgiref.sync import sync_to_async
from django.db import InterfaceError, OperationalError, connections

logger = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")
STORAGE_ERRORS = (OperationalError, InterfaceError, OSError)
RETRY_DELAY_SECONDS = 1.0


def is_transient_storage_error(error: BaseException) -> bool:
    """Return whether a retry could resolve `error`. A missing file is permanent."""
    return isinstance(error, STORAGE_ERRORS) and not isinstance(error, FileNotFoundError)


async def run_with_storage_retry(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `function` in the database thread, and retry it after each transient storage error.

    There is no limit on the retries, because the results that workers write are expensive to reproduce.
    """
    while True:
        try:
            return await sync_to_async(function)(*args, **kwargs)
        except STORAGE_ERRORS as error:
            if not is_transient_storage_error(error):
                raise
            logger.warning("Storage error, retrying: %s", error)
            await sync_to_async(connections.close_all)()
            await asyncio.sleep(RETRY_DELAY_SECONDS)


@contextmanager
def suppress_storage_errors() -> Iterator[None]:
    """Log a storage error and wait `RETRY_DELAY_SECONDS`, so that it aborts only one iteration of a loop."""
    try:
        yield
    except STORAGE_ERRORS as error:
        logger.warning("Storage error, retrying: %s", error)
        connections.close_all()
        time.sleep(RETRY_DELAY_SECONDS)
