"""Running the library off the event loop, so that pages stay usable."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_T = TypeVar("_T")


class Cancelled(Exception):
    """Raised inside a job, from its progress callback."""


def in_thread(work: Callable[[], _T]) -> "Future[_T]":
    """A daemon thread, unlike a pool's, does not keep a stopped server alive until a long search ends."""
    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Workers:
    """A few threads at a time. Work that is given up keeps its place until it does stop."""

    def __init__(self, most: int) -> None:
        self._places = asyncio.Semaphore(most)

    async def run(self, work: Callable[[], _T]) -> _T:
        await self._places.acquire()
        future = asyncio.wrap_future(in_thread(work))
        future.add_done_callback(self._free)
        return await asyncio.shield(future)

    def _free(self, future: "asyncio.Future[_T]") -> None:
        self._places.release()
        future.exception()  # marks it as seen, where nobody is waiting any more
