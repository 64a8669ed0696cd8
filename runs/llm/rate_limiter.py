"""A concurrency limit that adapts to an endpoint's rate limit."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from runs.llm.errors import ProviderError


class AdaptiveRateLimiter:
    """Limits concurrent requests by additive increase and multiplicative decrease.

    `max_concurrency` starts unlimited. HTTP 429 halves it, and it grows by about one for every
    `max_concurrency` successful requests.
    """

    def __init__(self) -> None:
        self.max_concurrency = math.inf
        self._active_request_count = 0
        self._decrease_count = 0
        self._admission_lock = asyncio.Lock()
        self._slot_released = asyncio.Event()

    @asynccontextmanager
    async def acquire_slot(self) -> AsyncIterator[None]:
        """Wait for a free slot in FIFO order, and adjust the limit according to how the block exits."""
        async with self._admission_lock:
            while self._active_request_count + 1 > self.max_concurrency:
                self._slot_released.clear()
                await self._slot_released.wait()
        self._active_request_count += 1
        decrease_count_at_start = self._decrease_count
        try:
            yield
            self.max_concurrency += 1 / self.max_concurrency
        except ProviderError as error:
            # A request that started before the last decrease is no evidence about the current limit.
            if error.is_rate_limit and decrease_count_at_start == self._decrease_count:
                self._decrease_count += 1
                self.max_concurrency = max(1, min(self.max_concurrency, self._active_request_count) / 2)
            raise
        finally:
            self._active_request_count -= 1
            self._slot_released.set()
