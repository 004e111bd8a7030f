"""A handle's life: queueing, flushing, closing, forking and pickling. `Run` adds the events."""

import functools
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from time import time as now
from types import TracebackType
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from rollscope.producers.sdk import process
from rollscope.producers.sdk.emitter import EVENT_WEIGHT, Emitter
from rollscope.producers.sdk.encode import Fields, encode
from rollscope.producers.sdk.settings import Settings
from rollscope.producers.sdk.troubles import Troubles
from rollscope.producers.sdk.values import PLAIN, scalar

P = ParamSpec("P")
H = TypeVar("H", bound="Handle")

_RAISING = Troubles(strict=True)
_DEFAULT_SECONDS = 10.0


def harmless(method: Callable[Concatenate[H, P], None]) -> Callable[Concatenate[H, P], None]:
    """Turns any failure of the call, wrong arguments included, into a warning, unless the run is strict."""

    @functools.wraps(method)
    def guarded(self: H, /, *args: P.args, **kwargs: P.kwargs) -> None:
        if self._settings is None:
            return
        try:
            method(self, *args, **kwargs)
        except Exception as error:
            if self._settings.strict:
                raise
            with suppress(Exception):
                name = method.__name__
                self._live().troubles.invalid(
                    f"{name} {type(error)}", f"a call to {name}() is left out: {error}"
                )

    return guarded


class Handle:
    def __init__(self, settings: Settings | None) -> None:
        """Without settings, it does nothing."""
        self._settings = settings
        self._emitter: Emitter | None = None
        self._starting = threading.RLock()

    def _live(self) -> Emitter:
        """In a forked or unpickled copy, threads start with the first event."""
        if self._emitter is None:
            with self._starting:
                if self._emitter is None and self._settings is not None:
                    self._emitter = Emitter(self._settings)
                    process.register(self)
        assert self._emitter is not None
        return self._emitter

    def _emit(self, kind: str, time: Any, fields: Fields, weight: int = 0, **copied: Any) -> None:
        """`fields` are copied here; `copied` are already private."""
        fields["time"] = now() if time is None else time
        if not PLAIN.issuperset(map(type, fields.values())):
            fields = {name: scalar(value) for name, value in fields.items()}
        if type(text := fields.get("text")) is str:
            weight += text.__sizeof__()
        fields["type"] = kind
        if copied:
            fields.update(copied)
        if self._settings is not None and self._settings.strict:
            list(encode(fields, _RAISING))
        (self._emitter or self._live()).put(fields, EVENT_WEIGHT + weight)

    def _invalid(self, kind: str, message: str) -> None:
        strict = self._settings is not None and self._settings.strict
        (_RAISING if strict else self._live().troubles).invalid(kind, message)

    @property
    def _is_trainer(self) -> bool:
        return self._settings is not None and self._settings.role == "trainer"

    @property
    def id(self) -> str | None:
        """The run's id in the API. None when Rollscope is disabled."""
        return self._settings.run if self._settings else None

    @property
    def stats(self) -> dict[str, int]:
        """This process's counts of `dropped`, `dropped_texts`, `invalid` and `refused`."""
        return (self._emitter.troubles if self._emitter else Troubles()).counts()

    def _wait(self, action: Callable[[Emitter, float], bool], timeout: Any) -> bool:
        if self._emitter is None:
            return True
        try:
            seconds = float(timeout)
            if not 0 <= seconds <= threading.TIMEOUT_MAX:
                raise ValueError
        except (TypeError, ValueError, OverflowError):
            self._invalid("timeout", f"a timeout must be a number of seconds, not {timeout!r}")
            seconds = _DEFAULT_SECONDS
        return action(self._emitter, seconds)

    def flush(self, timeout: float = _DEFAULT_SECONDS) -> bool:
        """Waits at most `timeout` seconds. True once nothing so far is still waiting to be acknowledged."""
        return self._wait(Emitter.flush, timeout)

    def close(self, timeout: float = _DEFAULT_SECONDS) -> bool:
        """Flushes, and stops the background threads. The run stays open, for a restart to continue."""
        done = self._wait(Emitter.close, timeout)
        process.unregister(self)
        return done

    def finish(
        self, reason: str | None = None, *, time: float | None = None, timeout: float = _DEFAULT_SECONDS
    ) -> bool:
        """Ends the run, if this is its trainer, which stops the cost clock. Then closes."""
        if self._is_trainer and not self._live().closed:
            self._end(reason, time)
        return self.close(timeout)

    @harmless
    def _end(self, reason: str | None, time: float | None) -> None:
        self._emit("end", time, {"reason": reason})

    @harmless
    def crash(self, reason: str | BaseException, *, time: float | None = None) -> None:
        """The trainer is dying of this. An uncaught exception is reported without this call."""
        trace = "".join(traceback.format_exception(reason)) if isinstance(reason, BaseException) else None
        self._emit("crash", time, {"reason": reason, "trace": trace})

    def _died_of(self, error: BaseException) -> None:
        if self._is_trainer and not self._live().closed:
            self.crash(error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self.finish()
        else:
            self._died_of(error)
            self.close()

    def _as_worker(self) -> Settings | None:
        return self._settings and replace(self._settings, role="worker")

    def _forked(self) -> object:
        """In the child. The parent sends what was queued; this copy starts empty, as a worker."""
        inherited, self._emitter = self._emitter, None
        self._settings, self._starting = self._as_worker(), threading.RLock()
        return inherited

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), self._as_worker())


_unpickled: dict[Settings | None, Handle] = {}


def _unpickle(kind: type[Handle], settings: Settings | None) -> Handle:
    """Ray unpickles a handle for every task, so a process reuses one, and its threads."""
    handle = _unpickled.get(settings)
    if handle is None or (handle._emitter and handle._emitter.closed):
        handle = _unpickled[settings] = kind(settings)
    return handle
