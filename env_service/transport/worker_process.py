"""A worker process of `MultiprocessBatch`: one session, over its standard input and output."""

import os
import sys
from contextlib import closing, suppress
from functools import partial
from pkgutil import resolve_name
from typing import Any

from google.protobuf import proto

from env_service.adapters.gymnasium import workers
from env_service.adapters.gymnasium.registered import PREFIX, registered_creator
from env_service.runtime.service import Service
from stepwire.errors import StepwireError
from stepwire.v1 import environment_pb2 as pb


def main(target: str) -> None:
    """Serve `gym:ID` or `module:name` until standard input closes."""
    workers.CORES = 1  # a worker starts no workers of its own
    pipe: Any = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # environments may print
    creator = registered_creator(target) if target.startswith(PREFIX) else resolve_name(target)
    stdin: Any = sys.stdin.buffer
    requests = iter(partial(proto.parse_length_prefixed, pb.SessionRequest, stdin), None)
    with closing(Service({workers.NAME: creator})) as service, suppress(OSError), pipe:
        try:
            for response in service.serve_session(requests):
                proto.serialize_length_prefixed(pb.OfferRequest(session=response), pipe)
                pipe.flush()
        except StepwireError as error:
            cause = str(error).partition(": ")[2] or str(error)
            proto.serialize_length_prefixed(pb.OfferRequest(status={"message": cause}), pipe)


if __name__ == "__main__":
    main(sys.argv[1])
