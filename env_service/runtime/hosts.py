"""Decides on which thread, or in which process, each Gymnasium environment runs."""

from contextlib import suppress

from env_service.adapters.gymnasium.examination import examine
from env_service.adapters.gymnasium.factories import GymnasiumFactory
from env_service.adapters.gymnasium.findings import Findings
from env_service.adapters.gymnasium.recipe import Recipe
from env_service.base import EnvFactory
from env_service.runtime.guard import Guard
from env_service.runtime.pool import WorkerPool, WorkerSession
from env_service.runtime.session import Session
from env_service.runtime.threads import EnvThread, ThreadSession
from stepwire.errors import NotFoundError
from stepwire.v1 import environment_pb2 as pb

_SIMULATOR_KEYS = {"discount", "step_seconds", "exclusive"}


class _Hosted(GymnasiumFactory):
    """A factory whose sessions run in a worker, on a given thread, or each on a new thread."""

    def __init__(self, findings: Findings, host: WorkerPool | EnvThread | None) -> None:
        super().__init__(findings)
        self.host = host


class Hosts:
    """An instance is made, stepped and closed on one thread, which is:

    - in a `private` service, `main_thread` or, with none, the client's own;
    - for an environment that was given by name, the main thread of a worker. A device stays here
      with its guard, as does a module that cannot be imported twice;
    - for any other, a new thread. If it refuses that, it gets `main_thread` or else a worker.

    Gymnasium's own need none of that unless they draw, so they are spared the handover.
    """

    def __init__(self, main_thread: EnvThread | None, *, private: bool, text_options: bool) -> None:
        self._main, self._private, self._text_options = main_thread, private, text_options
        self._pool, self._threads = WorkerPool(), dict[str, EnvThread]()

    def examine(self, name: str, recipe: Recipe) -> EnvFactory:
        if self._private and not self._main:
            return GymnasiumFactory(examine(recipe))
        if self._private and self._main:
            return self._on(self._main, recipe)
        if recipe.is_isolated and (hosted := self._in_worker(name, recipe)):
            return hosted
        if name not in self._threads:
            self._threads[name] = EnvThread.spawn()
        try:
            return self._on(self._threads[name], recipe)
        except Exception as error:
            if "thread" not in str(error).lower():
                raise
            if not self._main:
                if hosted := self._in_worker(name, recipe):
                    return hosted
                raise
        return self._on(self._main, recipe)

    def session(self, factory: EnvFactory, request: pb.Open, guard: Guard | None) -> Session:
        is_free = factory.description.independent_copies and not request.render_mode
        if is_free or not isinstance(factory, _Hosted) or factory.findings.needs_own_process:
            return Session(factory, request, guard, self._text_options)
        if isinstance(factory.host, WorkerPool):
            return WorkerSession(factory, request, self._text_options, factory.host)
        return ThreadSession(factory, request, guard, self._text_options, factory.host)

    def close(self) -> None:
        self._pool.close()
        for thread in self._threads.values():
            thread.close()

    def _on(self, thread: EnvThread, recipe: Recipe) -> _Hosted:
        def build() -> _Hosted:
            found = examine(recipe)
            stays = thread is self._main or found.description.exclusive
            return _Hosted(found, thread if stays else None)

        return thread.call(build)

    def _in_worker(self, name: str, recipe: Recipe) -> _Hosted | None:
        if recipe.is_portable and not (recipe.trusted_seconds or _declares_device(recipe)):
            with suppress(NotFoundError):
                if not (found := self._pool.examine(name, recipe)).description.device:
                    return _Hosted(found, self._pool)
        return None


def _declares_device(recipe: Recipe) -> bool:
    """As far as its class shows, which spares a real device's module a second import."""
    metadata = getattr(recipe.creator, "metadata", None)
    declared = metadata.get("stepwire") if isinstance(metadata, dict) else None
    return isinstance(declared, dict) and bool(declared.keys() - _SIMULATOR_KEYS)
