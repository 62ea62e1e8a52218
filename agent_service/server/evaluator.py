"""Scores a run in a process of its own, so that an exact solve cannot stall the agent's `Act`.

The request and the answer are each a `Map` message, after its length as a varint.
"""

import json
import sys
import threading
from subprocess import PIPE, Popen
from typing import IO, Any

from google.protobuf import proto

from agent_service import api
from agent_service.runs.run import Run
from agent_service.server.worker import as_child
from stepwire.errors import LimitError, StepwireError, error_of, out_of_memory
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.values import decode_map, encode_map

_slots = threading.Semaphore(4)


def evaluate(run: Run, **keywords: Any) -> dict[str, Any]:
    """`api.evaluate`, with every other argument a keyword."""
    command = sys.executable, "-P", "-m", __name__
    with _slots, Popen(command, stdin=PIPE, stdout=PIPE, start_new_session=True) as child:
        assert child.stdin and child.stdout
        _send({"run": str(run.path), "trust": run.trust, **keywords}, child.stdin)
        if (answer := _receive(child.stdout)) is None:
            raise StepwireError(f"the scoring process ended with status {child.wait()}")
        child.wait()
    if "status" in answer:
        raise error_of(answer["status"], answer["error"])
    return json.loads(answer["score"])


def _send(entries: dict[str, Any], stream: IO[bytes]) -> None:
    proto.serialize_length_prefixed(encode_map(entries), stream)  # type: ignore[arg-type]
    stream.flush()


def _receive(stream: IO[bytes]) -> dict[str, Any] | None:
    message = proto.parse_length_prefixed(pb.Map, stream)  # type: ignore[arg-type]
    return decode_map(message) if message else None


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    try:
        return {"score": json.dumps(api.evaluate(request.pop("run"), **request))}
    except StepwireError as error:
        return {"status": error.status, "error": str(error)}
    except MemoryError as error:
        return {"status": LimitError.status, "error": out_of_memory(error)}


if __name__ == "__main__" and (request := _receive(sys.stdin.buffer)):
    with as_child():
        _send(_answer(request), sys.stdout.buffer)
