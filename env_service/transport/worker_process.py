"""Steps some of a session's copies for `shards`. It ends when its standard input closes."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection
from pkgutil import resolve_name

from env_service.adapters.gymnasium import workers
from env_service.runtime.service import Service
from stepwire.errors import StepwireError
from stepwire.v1 import environment_pb2 as pb


def _requests(pipe: Connection) -> Iterator[pb.SessionRequest]:
    with suppress(EOFError, OSError):
        for sequence in count(1):
            request = pb.SessionRequest.FromString(pipe.recv_bytes())
            request.session_id, request.sequence = "the only session", sequence
            yield request


def main(target: str) -> None:
    workers.CORES = 1  # a helper has none of its own
    pipe = Connection(os.dup(0))
    service = Service({workers.NAME: resolve_name(target)} if target else {})
    with suppress(OSError):
        try:
            for response in service.converse(_requests(pipe)):
                pipe.send_bytes(pb.OfferRequest(session=response).SerializeToString())
        except StepwireError as error:
            cause = str(error).partition(": ")[2] or str(error)
            pipe.send_bytes(pb.OfferRequest(status=pb.Status(message=cause)).SerializeToString())
    service.close()


if __name__ == "__main__":
    main(sys.argv[1])
