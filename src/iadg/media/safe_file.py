"""A caller's file object, made safe to hand to PyAV, whose callbacks swallow an interrupt and read on."""

import io
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, BinaryIO, Protocol


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...
    def seek(self, offset: int, whence: int = ..., /) -> int: ...


class _Guard:
    def __init__(self, file: BinaryIO, on_failure: Callable[[Exception], object]) -> None:
        self._file, self._on_failure = file, on_failure
        self.interrupt: BaseException | None = None

    def read(self, size: int) -> bytes:
        return self._try(lambda: self._file.read(size), b"")

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = self._try(lambda: self._file.seek(offset, whence), -1)
        return self.tell() if position is None else position

    def tell(self) -> int:
        return self._try(lambda: self._file.tell(), -1)

    def _try(self, call: Callable[[], Any], on_error: object) -> Any:
        try:
            return on_error if self.interrupt else call()
        except Exception as error:
            self._on_failure(error)
        except BaseException as interrupt:
            self.interrupt = interrupt
        return on_error


@contextmanager
def guarded(file: BinaryIO, on_failure: Callable[[Exception], object]) -> Iterator[Readable]:
    """A read that fails looks like the file's end. An interrupt ends the file, and is raised on leaving."""
    # Reading these runs no Python code, so Ctrl-C is raised only after PyAV returns, and cannot get lost.
    if type(file) is io.BytesIO or (type(file) is io.BufferedReader and type(file.raw) is io.FileIO):
        yield file
        return
    guard = _Guard(file, on_failure)
    try:
        with _noting_ctrl_c(guard):
            yield guard
    finally:
        if guard.interrupt:
            raise guard.interrupt from None


@contextmanager
def _noting_ctrl_c(guard: _Guard) -> Iterator[None]:
    """Python may raise Ctrl-C on entering a callback, before any `try`. The program's handler still runs."""
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def noting(number: int, frame: FrameType | None) -> None:
        try:
            usual(number, frame)
        except BaseException as interrupt:
            guard.interrupt = interrupt
            raise

    signal.signal(signal.SIGINT, noting)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is noting:
            with suppress(ValueError):  # another thread may be the one to close a generator
                signal.signal(signal.SIGINT, usual)
