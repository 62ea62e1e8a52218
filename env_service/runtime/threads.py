"""Keeps an environment on one thread, whichever thread its requests arrive on."""

import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any, Self, TypeVar

from env_service.base import EnvFactory
from env_service.runtime.guard import Guard
from env_service.runtime.session import Session
from stepwire.errors import UnreachableError
from stepwire.v1 import environment_pb2 as pb

Result = TypeVar("Result")
_Outcome = tuple[Any, BaseException | None]


class EnvThread:
    """Runs other threads' calls, in turn, on the thread that serves it."""

    def __init__(self) -> None:
        self._calls = SimpleQueue[tuple[Callable[[], Any], SimpleQueue[_Outcome]] | None]()
        self._thread, self._closed = threading.current_thread(), False

    @classmethod
    def spawn(cls) -> Self:
        """One with a new thread, which serves it until it is closed."""
        self = cls()
        serve = partial(self._serve, lambda: self._closed)
        self._thread = threading.Thread(target=serve, name="environment", daemon=True)
        self._thread.start()
        return self

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def serve_during(self, work: Callable[[], object]) -> None:
        """Serve calls on this thread, which made it, while `work` runs on another."""
        outcomes = SimpleQueue[_Outcome]()

        def run() -> None:
            outcomes.put(_outcome_of(work))
            self._calls.put(None)

        threading.Thread(target=run, daemon=True).start()
        self._serve(lambda: not outcomes.empty())
        _result_of(outcomes.get())

    def call(self, work: Callable[[], Result]) -> Result:
        reply = SimpleQueue[Any]()
        self._calls.put((work, reply))
        return _result_of(reply.get())

    def close(self) -> None:
        self._closed = True
        self._calls.put(None)

    def _serve(self, is_done: Callable[[], bool]) -> None:
        while not is_done():
            if call := self._calls.get():
                work, reply = call
                result, error = _outcome_of(work)
                if isinstance(error, KeyboardInterrupt):
                    reply.put((None, UnreachableError("the service is ending")))
                    if self._thread is threading.main_thread():
                        raise error
                else:
                    reply.put((result, error))


class ThreadSession(Session):
    """A session whose environment runs on `thread` or, with none, on a thread of its own."""

    def __init__(
        self, factory: EnvFactory, request: pb.Open, guard: Guard | None, text_options: bool,
        thread: EnvThread | None,
    ) -> None:  # fmt: skip
        super().__init__(factory, request, guard, text_options)
        self._thread, self._owns_thread = thread, thread is None
        self._turn = threading.Lock()

    def answer(self, request: pb.SessionRequest) -> pb.SessionResponse:
        return self._on_thread(partial(super().answer, request))

    def close(self) -> None:
        if self._thread and self._thread.is_current:
            super().close()
        else:
            self._on_thread(super().close)

    def _on_thread(self, work: Callable[[], Result]) -> Result:
        with self._turn:
            if self.closed:
                return work()
            self._thread = self._thread or EnvThread.spawn()
            try:
                return self._thread.call(work)
            finally:
                if self.closed and self._owns_thread:
                    self._thread.close()


def _outcome_of(work: Callable[[], Any]) -> _Outcome:
    try:
        return work(), None
    except BaseException as error:
        return None, error


def _result_of(outcome: _Outcome) -> Any:
    result, error = outcome
    if error:
        raise error
    return result
