"""The bounded queue, and the threads that keep work off the event loop."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from iadg.parallel import usable_cores


class UploadWorkers:
    """Used from the event loop alone, so the count needs no lock."""

    def __init__(self, places: int) -> None:
        self.held = 0
        self._places = places
        self._threads = ThreadPoolExecutor(usable_cores(), "iadg-worker")
        self._one_thread = ThreadPoolExecutor(1, "iadg-large")
        _reuse_frame_buffers()

    @contextmanager
    def reserve(self) -> Iterator[None]:
        """Holds a place in the queue, or answers 503."""
        if self.held >= self._places:
            raise HTTPException(503, "the server is busy; try again shortly", {"Retry-After": "1"})
        self.held += 1
        try:
            yield
        finally:
            self.held -= 1

    async def run[T](self, work: Callable[[], T], request: Request, large: bool = False) -> T:
        """Does `work` in its turn, unless the client has left by then. The body must have been read.

        Work that is `large` in memory has a queue of its own, and is done one at a time.
        """
        left = asyncio.ensure_future(request.receive())

        def work_if_wanted() -> T:
            if left.done():
                raise ClientDisconnect
            return work()

        threads = self._one_thread if large else self._threads
        try:
            return await asyncio.get_running_loop().run_in_executor(threads, work_if_wanted)
        finally:
            left.cancel()


def _reuse_frame_buffers() -> None:
    """Stops glibc from returning each picture's buffers to the kernel, only to fault them in again.

    Freeing one large block raises its thresholds to that size, up to 32 MiB: see M_MMAP_THRESHOLD in
    mallopt(3). The block is never touched, so elsewhere this costs nothing.
    """
    bytes(30 * 2**20)
