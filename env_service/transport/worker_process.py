"""The process behind a `Worker`. Its arguments are its parent's `sys.path`."""

import json
import os
import sys
import threading
import time
from contextlib import closing, suppress
from functools import lru_cache

import psutil

from env_service.adapters.gymnasium import workers
from env_service.adapters.gymnasium.examination import examine
from env_service.adapters.gymnasium.factories import GymnasiumFactory
from env_service.adapters.gymnasium.findings import Findings
from env_service.adapters.gymnasium.recipe import Recipe
from env_service.adapters.gymnasium.worker import EXIT_SECONDS, Kind, read_message, write_message
from env_service.runtime.failures import being_made
from env_service.runtime.session import Session
from stepwire.core.own import OwnEnvironment
from stepwire.core.process import take_standard_streams
from stepwire.core.tracebacks import with_users_traceback
from stepwire.errors import NotFoundError, NotReadyError, StepwireError, parts_of
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.values import decode_map, encode_map


class Jobs:
    """Answers a parent's messages, with one session at a time."""

    def __init__(self) -> None:
        self._factory: GymnasiumFactory | None = None
        self._session: Session | None = None
        self._text_options = False

    def start(self, data: bytes) -> bytes:
        self.close()
        if not (job := decode_map(pb.Map.FromString(data))):
            return b""
        if "findings" in job:
            workers.CORES, self._text_options = job["cores"], job["text_options"]
            self._factory = _factory(job["import_name"], job["arguments"], **job["findings"])
            return b""
        with being_made(job["name"]):
            found = examine(_recipe(job["import_name"], job["arguments"]))
        return encode_map(found.packed()).SerializeToString()

    def answer(self, data: bytes) -> bytes:
        request = pb.SessionRequest.FromString(data)
        if not self._factory:
            raise NotReadyError("the worker has no job")
        if not self._session:
            self._session = Session(self._factory, request.open, None, self._text_options)
        return self._session.answer(request).SerializeToString()

    def close(self) -> None:
        if session := self._session:
            self._session = None
            session.close()


def _recipe(import_name: str, arguments: str) -> Recipe:
    try:
        return Recipe.of(OwnEnvironment(import_name, json.loads(arguments)))
    except StepwireError as error:
        raise NotFoundError(str(error)) from error


@lru_cache(16)
def _factory(import_name: str, arguments: str, **packed: object) -> GymnasiumFactory:
    return GymnasiumFactory(Findings.unpacked(_recipe(import_name, arguments), packed))


def _exit_after(parent: psutil.Process) -> None:
    """The end of its input ends it sooner, unless a step hangs."""
    while parent.is_running() and os.getppid() == parent.pid:
        time.sleep(1)
    time.sleep(EXIT_SECONDS)
    os._exit(1)


def main() -> None:
    sys.path[:] = sys.argv[1:]
    del sys.argv[1:]  # some simulators read them
    requests, replies = take_standard_streams()
    threading.Thread(target=_exit_after, args=[psutil.Process(os.getppid())], daemon=True).start()
    with closing(Jobs()) as jobs, suppress(BrokenPipeError), replies:
        while message := read_message(requests):
            kind, data = message
            try:
                reply = jobs.start(data) if kind == Kind.JOB else jobs.answer(data)
            except StepwireError as error:
                if error.__cause__:
                    with_users_traceback(error, error.__cause__)
                write_message(replies, Kind.ERROR, json.dumps(parts_of(error)).encode())
            else:
                write_message(replies, kind, reply)


if __name__ == "__main__":
    main()
