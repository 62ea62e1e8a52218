"""Sessions in worker processes, so that a simulator's crash ends only its own session."""

import threading
from contextlib import suppress

from env_service.adapters.gymnasium import workers
from env_service.adapters.gymnasium.factories import GymnasiumFactory
from env_service.adapters.gymnasium.findings import Findings
from env_service.adapters.gymnasium.recipe import Recipe
from env_service.adapters.gymnasium.worker import CrashError, Worker
from env_service.runtime.failures import environment_failure, log_failure
from env_service.runtime.session import Session
from stepwire.errors import EnvironmentFailedError, StepwireError
from stepwire.v1 import environment_pb2 as pb

_MOST_IDLE = 4


class WorkerPool:
    """Lends each session a worker. A few are kept between sessions, since they start slowly."""

    def __init__(self) -> None:
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._lock = threading.Lock()

    @property
    def cores_each(self) -> int:
        return max(1, workers.CORES // max(1, len(self._busy)))

    def examine(self, name: str, recipe: Recipe) -> Findings:
        worker, keep = self.take(), True
        try:
            found = worker.examine(name, recipe)
            keep = not (found.needs_own_process or found.description.device)
            return found
        except StepwireError as error:
            raise _reported(name, "being made", error) from None
        finally:
            self.give_back(worker, keep)

    def take(self) -> Worker:
        with self._lock:
            while self._idle and not self._idle[-1].is_alive:
                self._idle.pop().close()
            self._busy.add(worker := self._idle.pop() if self._idle else Worker())
        return worker

    def give_back(self, worker: Worker, keep: bool = True) -> None:
        with suppress(StepwireError):
            worker.release()
        with self._lock:
            keep = keep and worker in self._busy and len(self._idle) < _MOST_IDLE
            self._busy.discard(worker)
            if keep:
                return self._idle.append(worker)
        return worker.close()

    def close(self) -> None:
        """Call this after closing the sessions: a worker that is still busy is stuck."""
        with self._lock:
            idle, stuck, self._idle, self._busy = self._idle, self._busy, [], set()
        for worker in stuck:
            worker.kill()
        Worker.close_all(idle)


class WorkerSession(Session):
    """Passes each new request to the same session in a worker."""

    def __init__(
        self, factory: GymnasiumFactory, request: pb.Open, text_options: bool, pool: WorkerPool
    ) -> None:
        super().__init__(factory, request, None, text_options)
        self._findings, self._pool = factory.findings, pool
        self._worker: Worker | None = None

    def close(self) -> None:
        with self._lock:
            self.closed, worker, self._worker = True, self._worker, None
            if worker:
                self._pool.give_back(worker)

    def _run(self, request: pb.SessionRequest) -> pb.SessionResponse:
        command = request.WhichOneof("command")
        try:
            worker = self._worker or self._start()
            worker.send(request)
            response = worker.receive()
        except StepwireError as error:
            if isinstance(error, EnvironmentFailedError) or not self._last.sequence:
                self.close()
            raise _reported(self.name, f"running {command}", error) from None
        if command == "step":
            self.steps += self._count
        elif command == "close":
            self.close()
        return response

    def _start(self) -> Worker:
        self._worker = self._pool.take()
        self._worker.assign(self._findings, self._pool.cores_each, self._text_options)
        self._worker.receive()
        return self._worker


def _reported(name: str, doing: str, error: StepwireError) -> StepwireError:
    """Log a worker's failure here, as if it had been this process's."""
    if isinstance(error, CrashError):
        return environment_failure(name, doing, error)
    if isinstance(error, EnvironmentFailedError):
        log_failure(error, error)
    return error
