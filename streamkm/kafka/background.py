"""Work that waits on the broker, kept off the loop's thread."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


def background(work: Callable[[], T]) -> Future[T]:
    """As an executor's `submit`, except that the process may exit while `work` still waits."""
    future: Future[T] = Future()

    def fulfil() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    Thread(target=fulfil, daemon=True).start()
    return future
