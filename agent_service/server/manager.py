"""Everything that an agent does, for gRPC and for the page alike."""

import json
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from agent_service.client import Record
from agent_service.config.registry import ALGORITHMS
from agent_service.config.settings import Settings, file_settings
from agent_service.runs.actor import Actor
from agent_service.runs.run import read_curve
from agent_service.runs.storage import StorageError, holding
from agent_service.server import evaluator
from agent_service.server.directory import Directory
from agent_service.server.scheduler import WANTED, Scheduler
from agent_service.server.store import Store
from agent_service.sources.registry import open_source, source_class
from agent_service.training import launch
from stepwire.client.replicas import Endpoint
from stepwire.client.service import Options
from stepwire.core.files import File
from stepwire.core.process import log
from stepwire.errors import InvalidInputError, NotReadyError, StepwireError, unknown

GOING = "queued", "running"

_MOST_EPISODES = 1_000_000
_ACTORS_KEPT = 32
_REFRESH_SECONDS = 0.25


class Manager:
    def __init__(self, store: Store, directory: Directory, scheduler: Scheduler) -> None:
        self.store, self.directory, self.scheduler = store, directory, scheduler
        self.counts = Counter[str]()
        """Decisions made, and rewards by their outcome."""
        self._actors: dict[str, Actor] = {}
        self._lock, self._closed, self._resources = threading.Lock(), threading.Event(), ExitStack()
        self._resources.enter_context(holding(store.folder))
        threading.Thread(target=self._refresh_actors, daemon=True).start()

    def start(
        self,
        environment: str,
        options: Options,
        settings: Mapping[str, Any],
        *,
        name: str = "",
        at: Sequence[str] = (),
        episodes: int | None = None,
        start_from: str = "",
        recorded: Sequence[str] = (),
    ) -> Record:
        self.scheduler.check_room()
        out = self.store.path_for(name) if name else None
        endpoint = self.directory.find(environment, at)
        chosen, files = _safe_settings(settings, self.store.algorithms)
        _check_episodes(episodes)
        origin = self.store.open_with_policy(start_from) if start_from else None
        recordings = [self.store.open(each) for each in recorded]
        request = launch.TrainingRequest(options, chosen, files, episodes, origin, recordings)
        if out and (out / "run.json").exists():
            raise InvalidInputError(f"there is a run named {name} already")
        with open_source(environment, Endpoint(**endpoint)) as source:
            run = launch.prepare(request, source, out, self.store.folder, solving=False)
        try:
            self.scheduler.submit(run, endpoint)
        except StorageError:
            run.discard()
            raise
        return self.record(run.path.name)

    def record(self, name: str) -> Record:
        going = self.scheduler.status(name)  # first, so that a run that is over has its last record
        stored = self.store.record(name)
        # A record that says it is going, with no process behind it, was cut off.
        status = going or ("interrupted" if stored["status"] in GOING else stored["status"])
        return stored | {"status": status}

    def with_curve(self, record: Record) -> Record:
        return record | {"curve": read_curve(self.store.path(record["name"]))}

    def records(self) -> list[Record]:
        found = []
        for name in self.store.names():
            with suppress(StepwireError):  # it is not a run, or has just been deleted
                found.append(self.record(name))
        return sorted(found, key=lambda record: record["created"], reverse=True)

    def watch(self, name: str) -> Iterator[Record | None]:
        """The run at each change, and None in between, so that a caller can give up."""
        last = None
        while not self._closed.is_set():
            record = self.record(name)
            yield self.with_curve(record) if record != last else None
            if (last := record)["status"] not in GOING:
                return
            self._closed.wait(_REFRESH_SECONDS)

    def stop(self, name: str) -> Record:
        self.scheduler.stop(self.store.path(name).name)
        return self.record(name)

    def resume(self, name: str, steps: int = 0) -> Record:
        self.scheduler.check_room()
        if self.scheduler.status(name):
            raise NotReadyError(f"{name} is going already")
        with holding(self.store.path(name)):
            run = self.store.open(name)
            if steps:
                run.set_budget(steps)
            if run.is_complete:
                raise NotReadyError(f"{name} has taken its {run.steps:,} steps; give it more")
            run.check_trust()
            allowed = [at for at in run.endpoint.get("at", ()) if at in self.directory.addresses]
            endpoint = self.directory.find(run.environment, allowed)
            run.error = ""
            run.save_record()
        self.scheduler.submit(run, endpoint)
        return self.record(name)

    def resume_wanted(self) -> None:
        """After a restart. A real device is never set moving unless someone asks."""
        for record in reversed(self.records()):
            if (marker := self.store.folder / record["name"] / WANTED).exists():
                try:
                    run = self.store.open(record["name"])
                    if run.description.device:
                        raise NotReadyError("it drives a real device, so resume it yourself")
                    endpoint = self.directory.endpoint(json.loads(marker.read_bytes())["at"])
                    self.scheduler.submit(run, endpoint)
                except (StepwireError, ValueError) as error:
                    log.warning("%s is not resumed: %s", record["name"], error)

    def evaluate(
        self, name: str, env: str, options: Options, at: Sequence[str], **how: int | None
    ) -> dict[str, Any]:
        """`how` gives `episodes` and `seed`."""
        run = self.store.open_with_policy(name)
        env = env or run.environment
        endpoint = self.directory.find(env, at)
        _check_episodes(how["episodes"])
        return evaluator.evaluate(run, env=env, options=options, **how, **endpoint)

    def delete(self, name: str) -> None:
        if self.scheduler.status(name):
            raise NotReadyError(f"{name} is going; stop it first")
        with self._lock:
            self.store.delete(name)
            self._actors.pop(name, None)

    def actor(self, name: str) -> Actor:
        if actor := self._actors.get(name):
            return actor
        with self._lock:
            if name not in self._actors:
                run = self.store.open_with_policy(name)
                self._actors[name] = source_class(run.environment).actor_class(run)
                if len(self._actors) > _ACTORS_KEPT:
                    del self._actors[next(iter(self._actors))]
            return self._actors[name]

    def close(self) -> None:
        self._closed.set()
        self.scheduler.close()
        self.directory.close()
        self._resources.close()

    def _refresh_actors(self) -> None:
        while not self._closed.wait(_REFRESH_SECONDS):
            for actor in list(self._actors.values()):
                actor.refresh()


def _safe_settings(
    values: Mapping[str, Any], registered: Mapping[str, str]
) -> tuple[Settings, dict[str, File]]:
    files = {key: value for key, value in values.items() if isinstance(value, File)}
    names = {key: file.name for key, file in files.items()}
    settings = Settings.parse({**values, **names}, "setting")
    for key in file_settings(settings).keys() ^ files.keys():
        cause = f"{key} takes no file" if key in files else f"send the file for {key}, not its path"
        raise InvalidInputError(cause)
    name = settings.algorithm or ""
    if name in registered:
        settings = settings.model_copy(update={"algorithm": registered[name]})
    elif name and name not in [*ALGORITHMS, *registered.values()]:
        known = unknown("algorithm", name, [*ALGORITHMS, *registered])
        raise InvalidInputError(f"{known}. An agent imports only those that its owner registers")
    if settings.trace:
        raise InvalidInputError("an agent prints no traces; train without one")
    return settings, files


def _check_episodes(episodes: int | None) -> None:
    if (episodes or 0) > _MOST_EPISODES:
        raise InvalidInputError(f"an agent scores on at most {_MOST_EPISODES:,} episodes")
