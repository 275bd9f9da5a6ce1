"""Lets the user's program fork at any moment, as `gunicorn --preload` and multiprocessing do.

A child has only the thread that forked. It can neither take a lock that another thread held, nor wait for
another thread to end.
"""

# Its hooks and logging's take locks for a fork. Registered before ours, they run after it has waited.
import concurrent.futures.thread  # noqa: F401
import ctypes
import os
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

# OpenVINO's helper threads take locks of their own as they fall asleep, about a millisecond after a call.
_SETTLING_SECONDS = 0.02
# An import may itself be waiting for the thread that forks.
_MAX_IMPORT_SECONDS = 10

_door = threading.RLock()
_threads_inside: set[int] = set()
_last_left = 0.0
_thread_owners: weakref.WeakSet[object] = weakref.WeakSet()
_held_over_fork: list[object] = []


@contextmanager
def between_forks() -> Iterator[None]:
    """A fork waits until no thread is in such a block. The block must not wait for another to be entered."""
    global _last_left
    thread = threading.get_ident()
    if thread in _threads_inside:
        yield
        return
    try:
        with _door:
            _threads_inside.add(thread)
        yield
    finally:
        _last_left = time.monotonic()
        _threads_inside.discard(thread)


def never_free_in_a_child(owner: object) -> None:
    """For an object that waits for its threads when it is freed. Call it in the block that makes them."""
    with between_forks():
        _thread_owners.add(owner)


def _before_fork() -> None:
    _door.acquire()
    deadline = time.monotonic() + _MAX_IMPORT_SECONDS
    while (
        _threads_inside - {threading.get_ident()}
        or time.monotonic() < _last_left + _SETTLING_SECONDS
        or (time.monotonic() < deadline and _importing_elsewhere())
    ):
        time.sleep(0.001)
    # The child drops the other threads' locals before `_in_child` runs.
    _held_over_fork.extend(_thread_owners)


def _importing_elsewhere() -> bool:
    """Whether iadg is loading a module, such as a decoder, on another thread, with the module locked."""
    for thread, innermost in sys._current_frames().items():
        importing = False
        for frame, _ in traceback.walk_stack(innermost) if thread != threading.get_ident() else ():
            importing |= frame.f_code.co_filename == "<frozen importlib._bootstrap>"
            if importing and frame.f_globals.get("__name__", "").startswith("iadg."):
                return True
    return False


def _in_parent() -> None:
    _held_over_fork.clear()
    _door.release()


def _in_child() -> None:
    global _door
    _door = threading.RLock()
    # A reference that nobody owns outlasts the interpreter's shutdown, which a global would not.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(tuple(_held_over_fork)))
    _held_over_fork.clear()


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
