"""A worker process, as its parent sees it, and the messages on the pipes between them.

The parent sends a job, which names an environment, and then the requests of one session. Each gets
one reply. Another job closes that session.
"""

import json
import struct
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from typing import IO, Any

from env_service.adapters.gymnasium.findings import Findings
from env_service.adapters.gymnasium.recipe import Recipe
from stepwire.core.process import how_it_ended
from stepwire.errors import EnvironmentFailedError, error_of
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.values import decode_map, encode_map

EXIT_SECONDS = 3.0

_HEADER = struct.Struct("<BQ")  # a message's kind and its length


class Kind(IntEnum):
    JOB = 0
    SESSION = 1
    ERROR = 2


class CrashError(EnvironmentFailedError):
    """A worker's process ended."""


def write_message(pipe: IO[bytes], kind: int, data: bytes) -> None:
    pipe.write(_HEADER.pack(kind, len(data)) + data)
    pipe.flush()


def read_message(pipe: IO[bytes]) -> tuple[int, bytes] | None:
    """None if the other process has gone."""
    if len(header := pipe.read(_HEADER.size)) < _HEADER.size:
        return None
    kind, length = _HEADER.unpack(header)
    return (kind, data) if len(data := pipe.read(length)) == length else None


class Worker:
    """A process that makes, steps and closes environments on its main thread."""

    def __init__(self) -> None:
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", "env_service.transport.worker_process", *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the service, which then closes its workers
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def examine(self, name: str, recipe: Recipe) -> Findings:
        """Raises `NotFoundError` if the worker cannot import the environment."""
        self._send_job(name=name, **_named(recipe))
        return Findings.unpacked(recipe, decode_map(pb.Map.FromString(self._read())))

    def assign(self, findings: Findings, cores: int, text_options: bool) -> None:
        """Say what the next session is of. `receive` the reply before the session's."""
        job = _named(findings.recipe) | {"findings": findings.packed()}
        self._send_job(**job, cores=cores, text_options=text_options)

    def release(self) -> None:
        """Close the session, and wait for that."""
        self._send_job()
        self._read()

    def send(self, request: pb.SessionRequest) -> None:
        self._write(Kind.SESSION, request.SerializeToString())

    def receive(self) -> pb.SessionResponse:
        return pb.SessionResponse.FromString(self._read())

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.close_all([self])

    @staticmethod
    def close_all(workers: Sequence["Worker"]) -> None:
        """Let them close their sessions and exit, which frees whatever their simulators held."""
        processes, deadline = [each._process for each in workers], time.monotonic() + EXIT_SECONDS
        for process in processes:
            with suppress(OSError):
                process.stdin.close()
        for process in processes:
            with process:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(deadline - time.monotonic())
                process.kill()

    def _send_job(self, **job: Any) -> None:
        self._write(Kind.JOB, encode_map(job).SerializeToString())

    def _write(self, kind: Kind, data: bytes) -> None:
        with suppress(OSError):  # if it has died, `_read` says how
            write_message(self._process.stdin, kind, data)

    def _read(self) -> bytes:
        message = read_message(self._process.stdout)
        if message is None:
            raise CrashError(f"its process {how_it_ended(self._process.wait())}")
        if message[0] == Kind.ERROR:
            raise error_of(*json.loads(message[1]))
        return message[1]


def _named(recipe: Recipe) -> dict[str, Any]:
    arguments = json.dumps(recipe.arguments, default=lambda number: number.item())
    return {"import_name": recipe.import_name, "arguments": arguments}
