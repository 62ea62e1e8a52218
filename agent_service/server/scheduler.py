"""Which runs are going, and which are waiting their turn."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import PIPE, Popen
from threading import Event, RLock, Thread
from typing import Any

from agent_service.runs.run import Run
from agent_service.runs.storage import holding, replacing
from agent_service.sources.registry import source_class
from stepwire.core.process import log
from stepwire.errors import LimitError, NotReadyError, StepwireError

WANTED = "wanted.json"
"""In a run's folder from when it is queued until it ends or is stopped, so a restart resumes it."""

MAX_RUNNING, MAX_LIVE, MAX_QUEUED = 3, 16, 1000
_WORKER = sys.executable, "-P", "-m", "agent_service.server.worker"
_SAVE_SECONDS = 8.0  # within the ten that Docker allows


@dataclass
class _Job:
    path: Path
    endpoint: dict[str, Any]
    endless: bool
    worker: Popen[bytes] | None = None
    stopping: bool = False
    over: Event = field(default_factory=Event)


class Scheduler:
    """Live runs are mostly idle and never end, so they have slots of their own."""

    def __init__(self, max_running: int = MAX_RUNNING, trust: Sequence[str] = ()) -> None:
        self._trust = trust
        self._room = {False: max_running, True: MAX_LIVE}
        self._jobs: dict[str, _Job] = {}
        self._lock = RLock()

    def status(self, name: str) -> str | None:
        """queued or running, or None for a run that is neither."""
        job = self._jobs.get(name)
        return None if job is None else "running" if job.worker else "queued"

    def check_room(self) -> None:
        if len(self._jobs) >= MAX_QUEUED:
            raise LimitError(f"{MAX_QUEUED:,} runs are queued already")

    def submit(self, run: Run, endpoint: dict[str, Any]) -> None:
        path, endless = run.path, source_class(run.environment).is_endless
        with self._lock:
            if path.name in self._jobs:
                raise NotReadyError(f"{path.name} is going already")
            with replacing(path / WANTED) as partial:
                partial.write_text(json.dumps({"at": endpoint["at"]}))
            self._jobs[path.name] = _Job(path, endpoint, endless)
            self._start_waiting()

    def stop(self, name: str) -> None:
        with self._lock:
            if not (job := self._jobs.get(name)):
                return
            (job.path / WANTED).unlink(missing_ok=True)
            self._ask_to_stop(job)
        self._await(job)

    def close(self) -> None:
        """Every run is saved, and stays wanted."""
        with self._lock:
            self._room, jobs = dict.fromkeys(self._room, 0), list(self._jobs.values())
            for job in jobs:
                self._ask_to_stop(job)
        for job in jobs:
            self._await(job)

    def _start_waiting(self) -> None:
        running = Counter(job.endless for job in self._jobs.values() if job.worker)
        for job in self._jobs.values():
            if not job.worker and running[job.endless] < self._room[job.endless]:
                running[job.endless] += 1
                command = [*_WORKER, str(job.path), json.dumps(job.endpoint), *self._trust]
                # In a session of its own, since Ctrl-C is for the agent.
                job.worker = Popen(command, stdin=PIPE, start_new_session=True)
                log.info("%s started", job.path.name, extra={"facts": {"run": job.path.name}})
                Thread(target=self._wait_for_exit, args=[job, job.worker], daemon=True).start()

    def _wait_for_exit(self, job: _Job, worker: Popen[bytes]) -> None:
        status = worker.wait()
        with self._lock:
            if not job.stopping:
                self._ask_to_stop(job)
                (job.path / WANTED).unlink(missing_ok=True)
                if status:
                    _mark_failed(job.path, f"its process ended with status {status}")
            self._end(job)
            self._start_waiting()

    def _ask_to_stop(self, job: _Job) -> None:
        job.stopping = True
        if job.worker and job.worker.stdin:
            job.worker.stdin.close()
        else:
            self._end(job)

    def _end(self, job: _Job) -> None:
        del self._jobs[job.path.name]
        job.over.set()

    def _await(self, job: _Job) -> None:
        if not job.over.wait(_SAVE_SECONDS) and job.worker:
            job.worker.kill()  # its last checkpoint stands
            job.over.wait()


def _mark_failed(path: Path, cause: str) -> None:
    log.error("%s failed: %s", path.name, cause, extra={"facts": {"run": path.name}})
    with suppress(StepwireError, OSError), holding(path):
        run = Run.open(path)
        run.status, run.error = "failed", run.error or cause
        run.save_record()
