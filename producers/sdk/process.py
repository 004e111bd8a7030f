"""The hooks that tie open handles to the life of the process: exit, uncaught exceptions and fork."""

import atexit
import ctypes
import os
import sys
import time
from contextlib import suppress
from types import TracebackType
from typing import Protocol

from rollscope.producers.sdk import segments

EXIT_SECONDS = 5.0
"""For all handles together."""


class Handle(Protocol):
    def close(self, timeout: float) -> bool: ...
    def _died_of(self, error: BaseException) -> None: ...
    def _forked(self) -> object: ...


_open: dict[int, Handle] = {}
_hooked_in: int | None = None


def register(handle: Handle) -> None:
    global _hooked_in
    _open[id(handle)] = handle
    if _hooked_in is None:
        _hook_interpreter()
    if _hooked_in != os.getpid() and (util := sys.modules.get("multiprocessing.util")):
        util.Finalize(None, _at_worker_exit, exitpriority=0)  # Its forked workers skip atexit.
    _hooked_in = os.getpid()


def unregister(handle: Handle) -> None:
    _open.pop(id(handle), None)


def _report(error: BaseException) -> None:
    for handle in list(_open.values()):
        with suppress(Exception):
            handle._died_of(error)


def _close_all() -> None:
    deadline = time.monotonic() + EXIT_SECONDS
    for handle in list(_open.values()):
        handle.close(max(deadline - time.monotonic(), 0))


def _at_worker_exit() -> None:
    if isinstance(error := sys.exception(), Exception):  # multiprocessing calls no excepthook.
        _report(error)
    _close_all()


def _after_fork() -> None:
    segments.release_inherited()
    for handle in list(_open.values()):
        # The parent's threads are gone, and librdkafka's destructor would wait for them for ever.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(handle._forked()))


def _hook_interpreter() -> None:
    previous = sys.excepthook

    def excepthook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if not hasattr(sys, "ps1"):  # At a prompt, an exception ends nothing.
            _report(error)
        previous(kind, error, trace)

    sys.excepthook = excepthook
    atexit.register(_close_all)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
